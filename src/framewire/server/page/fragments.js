// Playing a fragmented MP4 as its pieces arrive.

const Source = window.MediaSource ?? window.ManagedMediaSource;

// `onFailure` is called if this browser cannot play it.
export function playFragments(video, mimeType, onFailure) {
  if (!Source?.isTypeSupported(mimeType)) {
    onFailure();
    return { append() {}, end() {} };
  }
  const [source, waiting] = [new Source(), []];
  let [buffer, ended] = [null, false];

  // A source buffer takes one piece at a time, and none while it is full.
  function feed() {
    if (!buffer || buffer.updating || source.readyState !== "open") return;
    if (!waiting.length) return ended && source.endOfStream();
    try {
      buffer.appendBuffer(waiting[0]);
      waiting.shift();
    } catch (error) {
      if (error.name === "QuotaExceededError") setTimeout(feed, 1000);
      else onFailure();
    }
  }

  source.addEventListener("sourceopen", () => {
    buffer = source.addSourceBuffer(mimeType);
    buffer.addEventListener("updateend", feed);
    buffer.addEventListener("error", onFailure);
    feed();
  }, { once: true });
  URL.revokeObjectURL(video.src);
  video.disableRemotePlayback = true;
  video.src = URL.createObjectURL(source);
  video.play().catch(() => {});
  return {
    append(piece) {
      waiting.push(piece);
      feed();
    },
    end() {
      ended = true;
      feed();
    },
  };
}
