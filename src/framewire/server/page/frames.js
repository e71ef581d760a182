// The source, its sampling, and the frames on their timeline.

import { $, call, clock, count, duration, element, frameTime, showError, showNotes } from "./common.js";

const form = $("#sampling");
const player = $("#player");
const UPLOAD_KEPT_SECONDS = 24 * 3600;
// A player shows a frame from its timestamp on, and rounding must not land just before that.
const NUDGE_SECONDS = 0.001;

// `options` are those that the frames on the page were read with. It fires "source" and "frames".
export const current = Object.assign(new EventTarget(), { source: null, options: null, reply: null });
let reading = new AbortController();
let opening = new AbortController();
let showingEvidence = false;

export function startFrames(presets, modelName) {
  const plain = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");
  const fits = (preset) => preset.split("-").every((word) => plain(modelName).includes(plain(word)));
  form.preset.append(...presets.map((name) => element("option", {}, name)));
  form.preset.value = presets.filter(fits).sort((a, b) => b.length - a.length)[0] ?? (modelName ? "" : "qwen3-vl");
  form.addEventListener("input", showFields);
  form.addEventListener("change", read);
  form.addEventListener("submit", (event) => event.preventDefault());
  showFields();

  $("#file").addEventListener("change", ({ target }) => {
    if (target.files[0]) open(target.files[0]);
    target.value = "";
  });
  $("#url-form").addEventListener("submit", (event) => {
    event.preventDefault();
    open($("#url").value);
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") open(event.dataTransfer.files[0]);
    });
  }

  $("#timeline").addEventListener("click", (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const seconds = ((event.clientX - box.left) / box.width) * current.reply.info.duration;
    const gaps = current.reply.frames.map((frame) => Math.abs(frame.timestamp - seconds));
    jumpToFrame(gaps.indexOf(Math.min(...gaps)));
  });
  player.addEventListener("timeupdate", followPlayer);
  for (const type of ["play", "pointerdown"]) player.addEventListener(type, () => (showingEvidence = false));
  // The server reads more formats than a browser plays.
  player.addEventListener("loadeddata", () => ($("#source-screen").hidden = !player.videoWidth));
}

export function jumpToEvidence(seconds, url, caption) {
  showingEvidence = true;
  mark(-1);
  show(url, `${caption} · ${frameTime(seconds)}`);
  seek(seconds);
  $(".screens").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function showFields() {
  const [mode, isModel] = [form.mode.value, !["", "vllm"].includes(form.preset.value)];
  $("#count-label").textContent = mode === "count" ? "Frames" : "At most";
  $("#count-shown").value = form.count.value;
  $("#rate-field").hidden = mode !== "rate";
  $("#tolerance-field").hidden = mode === "changes";
  $("#size-field").hidden = isModel;
  $("#budget-field").hidden = !isModel;
}

function chosenOptions() {
  const number = (name) => (form[name].value === "" || form[name].closest("[hidden]:not(main)") ? undefined : Number(form[name].value));
  const mode = form.mode.value;
  return {
    ...Object.fromEntries(["fps", "start", "end", "max_pixels", "max_visual_tokens"].map((name) => [name, number(name)])),
    [mode === "rate" ? "max_frames" : "num_frames"]: number("count"),
    select: mode === "changes" ? "changes" : undefined,
    tolerance: mode !== "changes" && form.tolerance.checked ? "auto" : undefined,
    preset: form.preset.value || undefined,
  };
}

async function open(source) {
  location.hash = "understand";
  reading.abort();
  opening.abort();
  const { signal } = (opening = new AbortController());
  const isFile = source instanceof File;
  if (current.source?.file_id) call(`v1/files/${current.source.file_id}`, null, { method: "DELETE" }).catch(() => {});
  Object.assign(current, { source: null, reply: null }).dispatchEvent(new Event("source"));
  showError($("#read-error"), null);
  $("#result").hidden = $("#source-screen").hidden = true;
  $("#welcome").hidden = false;
  $("#source-name").textContent = isFile ? source.name : source.split("?")[0].split("/").pop() || source;
  $("#source-facts").textContent = isFile ? "Uploading…" : "Reading…";
  URL.revokeObjectURL(player.src);
  if (isFile) player.src = URL.createObjectURL(source);
  else player.removeAttribute("src");
  player.load();
  try {
    current.source = isFile ? { file_id: await upload(source, signal) } : { url: source };
    await read();
  } catch (error) {
    fail(error);
  }
}

async function upload(file, signal) {
  const body = new FormData();
  body.set("expires_after[seconds]", UPLOAD_KEPT_SECONDS);
  body.set("file", file);
  return (await (await call("v1/files", body, { signal })).json()).id;
}

async function read() {
  if (!current.source || !form.reportValidity()) return;
  reading.abort();
  const { signal } = (reading = new AbortController());
  const [options, began] = [chosenOptions(), performance.now()];
  $("#result").ariaBusy = "true";
  if (!current.reply) $("#source-facts").textContent = "Reading…";
  try {
    const reply = await (await call("v1/media/frames", { source: current.source, ...options }, { signal })).json();
    Object.assign(current, { options, reply }).dispatchEvent(new Event("frames"));
    showError($("#read-error"), null);
    draw(reply, performance.now() - began);
  } catch (error) {
    fail(error);
  }
  if (!signal.aborted) $("#result").ariaBusy = "false";
}

function fail(error) {
  if (error.name !== "AbortError" && !current.reply) $("#source-facts").textContent = "Choose another video";
  showError($("#read-error"), error);
}

function draw({ info, report, frames, width, height, visual_tokens: tokens }, ms) {
  $("#welcome").hidden = true;
  $("#result").hidden = false;
  $("#source-facts").textContent =
    `${info.width}×${info.height} · ${clock(info.duration, 1)} · ${Number(info.fps.toFixed(2))} fps · ${info.codec}`;
  $("#stat-frames").textContent = `${frames.length} of ${count(info.num_frames)}`;
  $("#stat-size").textContent = `${width} × ${height}`;
  $("#stat-tokens").textContent = tokens !== null ? count(tokens) : current.options.preset ? "unknown" : "no preset";
  $("#stat-decoded").textContent = count(report.frames_decoded);
  $("#stat-time").textContent = duration(ms);
  $("#stat-time").title = Object.entries(report.stage_seconds).map(([stage, s]) => `${stage} ${duration(s * 1000)}`).join("\n");
  const damage = report.damage.map((part) => `Damaged from ${frameTime(part.start)}: ${part.reason}`);
  const { preset, num_frames: asked, select } = current.options;
  const overruled = preset && asked && !select && frames.length !== asked && `With the rules of ${preset}, this gives ${frames.length} frames, not ${asked}.`;
  showNotes($("#read-notes"), [overruled, report.fallback, ...report.repairs, ...damage].filter(Boolean));
  $("#ruler").replaceChildren(
    ...[0, 1, 2, 3, 4].map((quarter) => element("span", {}, clock((info.duration * quarter) / 4, info.duration < 60 ? 1 : 0))),
  );
  $("#marks").replaceChildren(...frames.map((frame) => place(element("i"), frame.timestamp)));
  $("#frames").replaceChildren(
    ...frames.map((frame, position) =>
      element(
        "button",
        { type: "button", onclick: () => jumpToFrame(position) },
        element("img", { src: frame.url, alt: `Frame ${frame.index}` }),
        element("span", {}, frameTime(frame.timestamp)),
      ),
    ),
  );
  showingEvidence = false;
  followPlayer();
}

function place(marker, seconds) {
  marker.style.left = `${Math.min(100, (100 * seconds) / (current.reply.info.duration || 1))}%`;
  return marker;
}

function followPlayer() {
  if (!current.reply) return;
  place($("#playhead"), player.currentTime);
  const position = current.reply.frames.findLastIndex((frame) => frame.timestamp <= player.currentTime + NUDGE_SECONDS);
  if (!showingEvidence) showFrame(Math.max(0, position));
}

function jumpToFrame(position) {
  showingEvidence = false;
  showFrame(position);
  seek(current.reply.frames[position].timestamp);
}

function seek(seconds) {
  place($("#playhead"), seconds);
  if ($("#source-screen").hidden) return;
  player.pause();
  player.currentTime = seconds + NUDGE_SECONDS;
}

function showFrame(position) {
  const frame = current.reply.frames[position];
  mark(position);
  show(frame.url, `What the model sees · frame ${count(frame.index)} at ${frameTime(frame.timestamp)}`);
}

function mark(position) {
  for (const list of [$("#frames"), $("#marks")]) {
    [...list.children].forEach((child, at) => child.classList.toggle("current", at === position));
  }
}

function show(url, caption) {
  if ($("#shown").src !== url) $("#shown").src = url;
  $("#shown-caption").textContent = caption;
}
