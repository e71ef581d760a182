// Slow work that a form starts: its Stop button, the line that says what goes on, and its error.

import { wasAborted } from "./api.js";
import { $, reveal, showError, showWait } from "./dom.js";

// Runs `work(signal, say)` when `form` is submitted. `outcome` holds the .status and the .error, which
// `reword` words. A submit meanwhile starts again if it `restarts`, and else does nothing.
// Gives a function that stops the work and clears the outcome.
export function runOnSubmit(form, work, { outcome = form, reword, restarts = false }) {
  const [start, stop, status, error] = [$(".start", form), $(".stop", form), $(".status", outcome), $(".error", outcome)];
  let running = null;

  function showRunning(isRunning) {
    if (document.activeElement === stop) start.focus({ preventScroll: true });
    stop.hidden = !isRunning;
    start.ariaDisabled = isRunning && !restarts ? "true" : null;
  }

  function clear() {
    running?.controller.abort();
    running?.wait.end();
    running = null;
    showRunning(false);
    status.replaceChildren();
    showError(error, null);
  }

  stop.addEventListener("click", () => running?.controller.abort());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (running && !restarts) return;
    clear();
    const own = (running = { controller: new AbortController(), wait: showWait(status, "Starting…") });
    showRunning(true);
    reveal(status);
    const failure = await work(own.controller.signal, own.wait.say).then(() => null, (thrown) => thrown);
    if (running !== own) return;
    clear();
    if (wasAborted(failure)) status.textContent = "Stopped.";
    else if (failure) showError(error, reword(failure.message));
  });
  return clear;
}

// Waits for a `promise` that others share, and so cannot be aborted itself.
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    promise.then(resolve, reject);
  });
}
