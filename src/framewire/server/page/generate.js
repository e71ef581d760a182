// The Generate form: a prompt in, and an image or a video that plays while it is made.

import { callJson } from "./api.js";
import { $, reveal } from "./dom.js";
import { showField, valuesOf } from "./fields.js";
import { reworded } from "./messages.js";
import { listModels, models } from "./models.js";
import { streamVideo } from "./session.js";
import { showImage, showProgress } from "./stage.js";
import { runOnSubmit, unlessAborted } from "./tasks.js";

const form = $("#generate-form");
const TERMS = new Map([
  ["width", "The width in “Size”"],
  ["height", "The height in “Size”"],
]);

export function startGenerating() {
  showField(form.num_inference_steps, false);
  models.addEventListener("listed", () => showFields(models.generator));
  runOnSubmit(form, generate, { outcome: $("#stage"), reword: (message) => reworded(message, { form, terms: TERMS }) });
}

function showFields(model) {
  $(".start", form).disabled = !model;
  if (!model) return;
  if (model.width) form.size.placeholder = `${model.width}x${model.height}`;
  if (model.num_frames) form.seconds.placeholder = Number((model.num_frames / model.fps).toFixed(1));
  showField(form.seconds, model.task !== "image");
  showField(form.num_inference_steps, model.accepts.includes("num_inference_steps"));
}

async function generate(signal, say) {
  showProgress(null);
  reveal($("#stage"));
  try {
    say("Waiting for the list of models…");
    const { generator } = await unlessAborted(listModels(), signal);
    if (!generator) throw new Error("This server has no model that generates.");
    say("The model is working…");
    const fields = valuesOf(form.elements);
    await (generator.task === "image" ? makeImage(fields, signal) : streamVideo(generator, fields, signal, say));
  } finally {
    $("#made").hidden = true;
  }
}

async function makeImage(fields, signal) {
  const began = performance.now();
  const { data, notes } = await callJson("v1/images/generations", { ...fields, response_format: "b64_json" }, { signal });
  const bytes = Uint8Array.from(atob(data[0].b64_json), (character) => character.charCodeAt(0));
  showImage(new Blob([bytes], { type: "image/png" }), { seed: data[0].seed, began, notes });
}
