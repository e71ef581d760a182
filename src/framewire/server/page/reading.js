// Keeping the frames on the page those that the Sampling form asks for.

import { callJson, wasAborted } from "./api.js";
import { $, showError } from "./dom.js";
import { chosenOptions } from "./sampling.js";
import { rewordReading, source } from "./source.js";

// `frames` is the latest of this video: its `options`, the `reply` and the `ms` it took. It fires "frames".
export const reading = Object.assign(new EventTarget(), { frames: null });
// The request that is under way or has succeeded.
let request = null;

export function startReading() {
  // The failure is on the page by then.
  const refresh = () => source.reference && read().catch(() => {});
  $("#sampling").addEventListener("change", refresh);
  source.addEventListener("opened", refresh);
  source.addEventListener("chosen", () => {
    abandon();
    reading.frames = null;
  });
}

// The frames for the form as it is now, once they are on the page. It never gives earlier ones instead.
export async function currentFrames() {
  try {
    return await read();
  } catch (error) {
    if (wasAborted(error) && source.reference) return currentFrames();
    throw error;
  }
}

async function read() {
  try {
    const options = chosenOptions();
    if (request?.key !== JSON.stringify(options)) {
      abandon();
      const controller = new AbortController();
      request = { key: JSON.stringify(options), controller, frames: fetchFrames(options, controller.signal) };
    }
    return await request.frames;
  } catch (error) {
    if (!wasAborted(error)) fail(error);
    throw error;
  }
}

async function fetchFrames(options, signal) {
  const began = performance.now();
  $("#result").dataset.state = "reading";
  if (!reading.frames) $("#source-facts").textContent = "Reading…";
  const reply = await callJson("v1/media/frames", { source: source.reference, ...options }, { signal }).finally(() =>
    signal.throwIfAborted(),
  );
  $("#result").dataset.state = "current";
  showError($("#read-error"), null);
  reading.frames = { options, reply, ms: performance.now() - began };
  reading.dispatchEvent(new Event("frames"));
  return reading.frames;
}

function abandon() {
  request?.controller.abort();
  request = null;
}

function fail(error) {
  abandon();
  $("#result").dataset.state = "outdated";
  if (!reading.frames) $("#source-facts").textContent = "Not read";
  showError($("#read-error"), rewordReading(error.message));
}
