// What was generated, with its figures and its file.

import { $, offer, reveal, showNotes } from "./dom.js";
import { count, duration } from "./format.js";
import { playFragments } from "./fragments.js";

// `share` is from 0 to 1, or null where it is not known.
export function showProgress(share) {
  $("#made").hidden = false;
  if (share === null) $("#made").removeAttribute("value");
  else $("#made").value = share;
}

export function showImage(file, { notes, ...facts }) {
  begin($("#still"), facts);
  offer($("#download"), file, "image.png");
  $("#still").src = $("#download").href;
  showReceived(1, file.size);
  showNotes($("#live-notes"), notes);
}

export function beginVideo(mimeType, facts) {
  begin($("#live"), facts);
  const playback = playFragments($("#live"), mimeType, () => ($("#unplayable").hidden = false));
  const pieces = [];
  let bytes = 0;
  return {
    frames: 0,
    append(piece, frames) {
      playback.append(piece);
      pieces.push(piece);
      showReceived((this.frames += frames), (bytes += piece.byteLength));
    },
    end(notes) {
      playback.end();
      offer($("#download"), new Blob(pieces, { type: "video/mp4" }), "video.mp4");
      showNotes($("#live-notes"), notes);
    },
  };
}

function begin(screen, { seed, began }) {
  for (const old of ["#live", "#still", "#stage-hint", "#download", "#unplayable"]) $(old).hidden = true;
  screen.hidden = false;
  $("#live-seed").textContent = seed;
  $("#live-first").textContent = duration(performance.now() - began);
  showNotes($("#live-notes"), []);
  reveal(screen);
}

function showReceived(frames, bytes) {
  $("#live-frames").textContent = count(frames);
  $("#live-bytes").textContent = `${count(Math.ceil(bytes / 1000))} kB`;
}
