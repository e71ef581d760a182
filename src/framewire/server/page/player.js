// The Source player, by the frames' times. Those count from the first frame, and a browser's clock need not.

import { $ } from "./dom.js";

const video = $("#player");
// A player shows a frame from its timestamp on, and rounding must not land just before that.
const NUDGE_SECONDS = 0.001;
// Less than a frame at any usual rate.
const SAME_SECONDS = 0.004;
// Of a file with several pictures, the browser may play one that has another rate.
const NEAR_SECONDS = 0.05;

// It fires "moved" when the user plays or seeks.
export const player = new EventTarget();
// The first frame's time on the file's clock; those of the first and latest painted frames, on the browser's.
let [startTime, firstPainted, painted] = [0, null, null];
// The time that the page asked for, until the user moves on, and where the browser went for it.
let [wanted, target] = [null, null];
let watching = 0;

export function startPlayer() {
  // The server reads more formats than a browser plays.
  video.addEventListener("loadeddata", () => ($("#source-screen").hidden = !video.videoWidth));
  video.addEventListener("play", release);
  video.addEventListener("seeking", () => Math.abs(video.currentTime - target) < SAME_SECONDS || release());
  for (const type of ["seeked", "error"]) video.addEventListener(type, showMismatch);
  video.addEventListener("timeupdate", () => {
    if (wanted === null && firstPainted !== null) player.dispatchEvent(new Event("moved"));
  });
}

export function load(file) {
  $("#source-screen").hidden = true;
  [startTime, firstPainted, painted, wanted] = [0, null, null, null];
  URL.revokeObjectURL(video.src);
  if (file) video.src = URL.createObjectURL(file);
  else video.removeAttribute("src");
  video.load();
  video.cancelVideoFrameCallback(watching);
  watching = video.requestVideoFrameCallback(onPaint);
}

export function setStartTime(seconds) {
  startTime = seconds;
}

export const isPlaying = () => !video.paused;
export const playerTime = () => wanted ?? Math.max(0, video.currentTime - origin() + NUDGE_SECONDS);

export function seek(seconds) {
  wanted = seconds;
  if (firstPainted === null) return;
  // Some files play but fail at any seek, so none is made without need.
  if (!video.paused || video.seeking || missedBy() > SAME_SECONDS) {
    video.pause();
    video.currentTime = origin() + seconds + NUDGE_SECONDS;
  }
  target = video.currentTime;
  showMismatch();
}

// Firefox starts its clock with the earliest track, so there the first paint tells. Chromium keeps the file's
// clock, but may skip the frames that come before the sound, so there the server's figure does.
const origin = () => Math.min(startTime, firstPainted ?? startTime);

const missedBy = () => Math.abs(painted - origin() - wanted);

function onPaint(_, { mediaTime }) {
  const isFirst = firstPainted === null;
  [firstPainted, painted] = [firstPainted ?? mediaTime, mediaTime];
  if (isFirst && wanted !== null) seek(wanted);
  showMismatch();
  watching = video.requestVideoFrameCallback(onPaint);
}

function release() {
  wanted = null;
  showMismatch();
}

// A browser does not seek before its own start, or past a duration that the file understates.
function showMismatch() {
  const isSettled = wanted !== null && (!video.seeking || video.error);
  $("#source-mismatch").hidden = !isSettled || missedBy() < NEAR_SECONDS;
}
