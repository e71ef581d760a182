// What Ask and Grade share: each needs a video and a model, and its result belongs to that video.

import { $ } from "./dom.js";
import { models } from "./models.js";
import { reading } from "./reading.js";
import { rewordReading, source } from "./source.js";
import { runOnSubmit } from "./tasks.js";

export function startQuestion(form, work, { restarts = false } = {}) {
  const clear = runOnSubmit(form, work, { reword: rewordReading, restarts });
  const [start, result, earlier] = [$(".start", form), $(".result", form), $(".earlier", form)];
  const enable = () => (start.disabled = !reading.frames || (models.isListed && !models.chat));
  models.addEventListener("listed", enable);
  // The result stays until the next video has been read, so that a file that is refused costs nothing.
  source.addEventListener("chosen", () => {
    clear();
    [start.disabled, earlier.hidden] = [true, false];
  });
  reading.addEventListener("frames", () => {
    if (!earlier.hidden) result.hidden = earlier.hidden = true;
    earlier.textContent = `This is about ${source.name}, which was open before.`;
    enable();
  });
  // Leaving a Sampling field redraws the frames, which would move the button from under a pointer that is
  // still down. So the focus moves only once the click is complete; Enter's click has no `detail`.
  start.addEventListener("mousedown", (event) => event.preventDefault());
  start.addEventListener("click", (event) => event.detail && start.focus());
}
