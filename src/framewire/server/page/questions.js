// What Ask and Grade share: each needs a video and a model, and its result belongs to that video.

import { $ } from "./dom.js";
import { models } from "./models.js";
import { reading } from "./reading.js";
import { rewordReading, source } from "./source.js";
import { runOnSubmit } from "./tasks.js";

export function startQuestion(form, work, { restarts = false } = {}) {
  const clear = runOnSubmit(form, work, { reword: rewordReading, restarts });
  const enable = () => ($(".start", form).disabled = !reading.frames || (models.isListed && !models.chat));
  reading.addEventListener("frames", enable);
  models.addEventListener("listed", enable);
  source.addEventListener("chosen", () => {
    clear();
    $(".start", form).disabled = $(".result", form).hidden = true;
  });
}
