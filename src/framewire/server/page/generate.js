// A prompt in; a video that plays while it is made, over the fragmented-MP4 socket.

import { $, address, call, count, duration, showError, showNotes, stoppable } from "./common.js";

const form = $("#generate-form");
const video = $("#live");
const Source = window.MediaSource ?? window.ManagedMediaSource;

export function startGenerating(model) {
  const isStill = model.task === "image";
  if (model.width) form.size.placeholder = `${model.width}x${model.height}`;
  if (model.num_frames) form.seconds.placeholder = Number((model.num_frames / model.fps).toFixed(1));
  form.seconds.closest("label").hidden = isStill;
  $("#steps-field").hidden = !model.accepts.includes("num_inference_steps");
  $("button", form).disabled = false;
  stoppable(form, $("#generate-error"), async (signal) => {
    reset();
    try {
      await (isStill ? makeImage(signal) : streamVideo(model, signal));
    } finally {
      $("#stage-hint").textContent = "Nothing was made.";
      $("#steer").hidden = true;
    }
  });
}

function chosen() {
  const given = [...new FormData(form)].filter(([, value]) => value !== "");
  return Object.fromEntries(given.map(([name, value]) => [name, form[name].type === "number" ? Number(value) : value]));
}

function reset() {
  video.pause();
  for (const url of [video.src, $("#download").href]) URL.revokeObjectURL(url);
  video.hidden = $("#still").hidden = $("#download").hidden = true;
  Object.assign($("#stage-hint"), { hidden: false, textContent: "Waiting for the model…" });
  for (const name of ["frames", "first", "bytes", "seed"]) $(`#live-${name}`).textContent = "–";
  $("#made").value = 0;
  showNotes($("#live-notes"), []);
}

function reveal(screen, began) {
  screen.hidden = false;
  $("#stage-hint").hidden = true;
  $("#live-first").textContent = duration(performance.now() - began);
}

function offer(href, download) {
  Object.assign($("#download"), { href, download, hidden: false });
}

async function makeImage(signal) {
  const began = performance.now();
  const reply = await (await call("v1/images/generations", { ...chosen(), response_format: "b64_json" }, { signal })).json();
  offer(($("#still").src = `data:image/png;base64,${reply.data[0].b64_json}`), "image.png");
  reveal($("#still"), began);
  $("#live-seed").textContent = reply.data[0].seed;
  showNotes($("#live-notes"), reply.notes);
}

function streamVideo(model, signal) {
  const url = address("v1/realtime/video");
  url.protocol = url.protocol.replace("http", "ws");
  const socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  const canSteer = model.chunked && model.events.includes("prompt");
  const [began, parts] = [performance.now(), []];
  let [player, metadata, frames, bytes, done, failure] = [null, null, 0, 0, false, null];

  // Pacing keeps a fast model near the picture on screen, so that a new prompt shows soon.
  socket.onopen = () => send({ type: "session.start", ...chosen(), generate_sound: model.sound, pacing: canSteer });
  signal.onabort = () => (socket.readyState === WebSocket.OPEN ? send({ type: "session.stop" }) : socket.close());
  $("#steer").onsubmit = (event) => {
    event.preventDefault();
    send({ type: "session.interaction", interaction: { event: { prompt: event.target.prompt.value }, transition_chunks: 2 } });
    event.target.reset();
  };
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") {
      if (!player) reveal(video, began);
      (player ??= startPlayer(metadata.mime_type)).append(data);
      parts.push(data);
      frames += metadata.num_frames;
      bytes += data.byteLength;
      $("#made").value = frames;
      $("#live-frames").textContent = count(frames);
      $("#live-bytes").textContent = `${count(Math.ceil(bytes / 1000))} kB`;
      return;
    }
    const message = JSON.parse(data);
    if (message.type === "video.start") {
      $("#made").max = message.config.num_frames ?? 1;
      $("#live-seed").textContent = message.config.seed;
      $("#steer").hidden = !canSteer;
    } else if (message.type === "video.chunk_metadata") {
      metadata = message;
    } else if (message.type === "session.done") {
      done = true;
      showNotes($("#live-notes"), message.notes);
    } else if (message.type === "error") {
      showError($("#generate-error"), (failure = new Error(message.message)));
    }
  };
  return new Promise((resolve, reject) => {
    socket.onclose = () => {
      player?.end();
      if (parts.length) offer(URL.createObjectURL(new Blob(parts, { type: "video/mp4" })), "video.mp4");
      if (done || signal.aborted) resolve();
      else reject(failure ?? new Error("The connection to the server was lost."));
    };
  });
}

// A source buffer takes one piece at a time, and none while it is full.
function startPlayer(mimeType) {
  const [source, waiting] = [new Source(), []];
  let [buffer, ended] = [null, false];
  function feed() {
    if (!buffer || buffer.updating || source.readyState !== "open") return;
    if (!waiting.length) return ended && source.endOfStream();
    try {
      buffer.appendBuffer(waiting[0]);
      waiting.shift();
    } catch (error) {
      if (error.name === "QuotaExceededError") setTimeout(feed, 1000);
      else showError($("#generate-error"), new Error("This browser cannot play the stream. Download it instead."));
    }
  }
  source.addEventListener("sourceopen", () => {
    buffer = source.addSourceBuffer(mimeType);
    buffer.addEventListener("updateend", feed);
    feed();
  }, { once: true });
  video.disableRemotePlayback = true;
  video.src = URL.createObjectURL(source);
  video.play().catch(() => {});
  return {
    append(data) {
      waiting.push(data);
      feed();
    },
    end() {
      ended = true;
      feed();
    },
  };
}
