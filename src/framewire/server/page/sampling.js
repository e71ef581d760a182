// The Sampling form: which frames it asks for, and why a reply has others.

import { openApi } from "./api.js";
import { $, element } from "./dom.js";
import { showField, valuesOf } from "./fields.js";
import { count, frameCount } from "./format.js";
import { models } from "./models.js";
import { source } from "./source.js";

const form = $("#sampling");
const PRESET_WITHOUT_MODEL = "qwen3-vl";
// A preset may round a count to whole pairs of frames.
const ROUNDING_FRAMES = 2;
// The modes in which the pictures choose the frames.
const SELECTS = ["changes", "shots"];
let presetIsUsers = false;

export function startSampling() {
  form.addEventListener("input", showFields);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.preset.addEventListener("input", () => (presetIsUsers = true));
  models.addEventListener("listed", suggestPreset);
  // A span belongs to its video.
  source.addEventListener("chosen", ({ detail }) => {
    if (detail.replaces) form.start.value = form.end.value = "";
  });
  showFields();
}

export async function listPresets() {
  const fields = (await openApi()).paths["/v1/media/frames"].post.requestBody.content["application/json"].schema.properties;
  form.preset.append(...fields.preset.anyOf[0].enum.map((name) => element("option", {}, name)));
  suggestPreset();
}

// Both throw if a field is not valid.
export const chosenSpan = () => valuesOf([form.start, form.end]);

export function chosenOptions() {
  const { mode, max_pixels: pixels, ...options } = valuesOf(form.elements);
  return { ...options, ...(pixels && { max_pixels: Number(pixels) }), ...(SELECTS.includes(mode) && { select: mode }) };
}

// Why `reply` has another number of frames than `options` ask for, if it has.
export function countNote(options, { info, frames }) {
  const { fps, max_frames: most, num_frames: asked, preset, max_visual_tokens: budget } = options;
  const rules = `With the rules of ${preset}${budget ? " and the “Token budget”" : ""}, this gives ${frameCount(frames.length)}`;
  if (!fps) return preset && !options.select && frames.length !== asked ? `${rules}, not ${asked}.` : null;
  const seconds = Math.min(options.end ?? Infinity, info.duration) - (options.start ?? 0);
  // Less a little, or what floats add to a whole number would count as another frame.
  const atRate = Math.ceil(seconds * Math.min(fps, info.fps) - 0.001);
  const thinned = `about ${Number((frames.length / seconds).toPrecision(2))} a second`;
  if (atRate > most && frames.length > most - ROUNDING_FRAMES) {
    return `This rate gives ${frameCount(atRate)}. “At most” thins them to ${count(frames.length)}, ${thinned}.`;
  }
  return preset && Math.abs(atRate - frames.length) >= ROUNDING_FRAMES ? `${rules}, ${thinned}, not ${count(atRate)}.` : null;
}

function showFields() {
  const [mode, isModel] = [form.mode.value, !["", "vllm"].includes(form.preset.value)];
  $("#count-label").textContent = mode === "changes" ? "At most" : "Frames";
  $("#count-shown").textContent = form.num_frames.value;
  showField(form.num_frames, mode !== "rate");
  showField(form.fps, mode === "rate");
  showField(form.max_frames, mode === "rate");
  showField(form.tolerance, !SELECTS.includes(mode));
  showField(form.max_pixels, !isModel);
  showField(form.max_visual_tokens, isModel);
}

// The presets and the models arrive in either order, and perhaps after the first frames.
function suggestPreset() {
  if (presetIsUsers || !models.isListed) return;
  const plain = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");
  const modelName = plain(models.chat?.id ?? PRESET_WITHOUT_MODEL);
  const fits = (preset) => preset.split("-").every((word) => modelName.includes(plain(word)));
  const presets = [...form.preset.options].map((option) => option.value);
  form.preset.value = presets.filter(fits).sort((a, b) => b.length - a.length)[0];
  showFields();
  form.dispatchEvent(new Event("change"));
}
