// Grading the video against a rubric, and saving the grades.

import { call, events } from "./api.js";
import { $, element, offer, reveal, showNotes } from "./dom.js";
import { clock, count, duration, frameTime } from "./format.js";
import { jumpToEvidence } from "./frames.js";
import { reworded } from "./messages.js";
import { startQuestion } from "./questions.js";
import { chosenSpan } from "./sampling.js";
import { source } from "./source.js";

const form = $("#grade");
const VERDICTS = new Map([
  [true, { sign: "✓", className: "completed", words: "Completed" }],
  [false, { sign: "✕", className: "not-completed", words: "Not completed" }],
  [null, { sign: "?", className: "cannot-tell", words: "Cannot tell" }],
]);
// Without it, Excel reads UTF-8 as its own code page.
const BYTE_ORDER_MARK = "\ufeff";

export function startGrading() {
  startQuestion(form, grade);
  // The rubric is either typed or a file, whichever came last.
  const { rubric, file } = form;
  file.addEventListener("change", () => {
    rubric.required = !file.value;
    if (file.value) rubric.value = "";
  });
  rubric.addEventListener("input", () => ([file.value, rubric.required] = ["", true]));
  // Opened as a video, a dropped rubric would take the place of the video and its grades.
  document.addEventListener("drop", (event) => {
    const name = event.dataTransfer.files[0]?.name.toLowerCase();
    if (!file.accept.split(",").some((suffix) => name?.endsWith(suffix))) return;
    event.preventDefault();
    file.files = event.dataTransfer.files;
    file.dispatchEvent(new Event("change"));
    reveal(file);
  });
}

async function grade(signal, say) {
  const [span, began] = [chosenSpan(), performance.now()];
  say("Looking for changes…");
  for await (const event of events(await call("v1/grade", gradeBody(span), { signal }))) {
    // The last grades stay until there are new ones.
    if (event.object === "grades") showGrades(event, span, performance.now() - began);
    else if (event.total) say(`Grading ${count(event.done)} of ${count(event.total)}…`);
  }
}

function gradeBody(span) {
  const body = new FormData();
  for (const [name, value] of Object.entries(source.reference)) body.set(`source[${name}]`, value);
  for (const [name, value] of Object.entries({ ...span, evidence: true, stream: true })) body.set(name, value);
  body.set("report_name", source.name.slice(0, 255));
  body.set("rubric", form.file.files[0] ?? new Blob([form.rubric.value]));
  return body;
}

function showGrades({ steps, warnings, reports, duration: seconds }, { start, end }, ms) {
  const [done, unsure] = [true, null].map((verdict) => steps.filter((step) => step.completed === verdict).length);
  // Beginning with the completed steps would read as a low score.
  const told = steps.length - unsure;
  const summary = [unsure && `No score: ${unsure} could not be told`, told && `${done} of ${told} completed`];
  $("#grade-summary").textContent = summary.filter(Boolean).join(" · ");
  const span = start || end ? `From ${clock(start ?? 0)} to ${clock(Math.min(end ?? seconds, seconds))}` : "The whole video";
  $("#grade-facts").textContent = `${span} · ${duration(ms)}`;
  showNotes($("#grade-notes"), warnings.map((warning) => reworded(warning, { fileName: source.name })));
  $("#steps").replaceChildren(...steps.map(stepRow));
  const stem = `${source.name.replace(/\.\w+$/, "")}-grades`;
  offer($("#save-json"), new Blob([reports.json], { type: "application/json" }), `${stem}.json`);
  offer($("#save-csv"), new Blob([BYTE_ORDER_MARK, reports.csv], { type: "text/csv" }), `${stem}.csv`);
  $(".result", form).hidden = false;
  reveal($(".result", form));
}

function stepRow(step) {
  const { sign, className, words } = VERDICTS.get(step.completed);
  const verdict = [words, step.out_of_order && "out of order", step.undone && "undone later"].filter(Boolean).join(", ");
  const row = element(
    "li",
    {},
    element("b", { className, ariaHidden: "true" }, sign),
    element("span", {}, `${step.step}. ${step.description}`),
    element("p", {}, element("strong", { className }, `${verdict}.`), " ", step.notes),
  );
  if (step.evidence) row.append(evidenceButton(step, row));
  return row;
}

function evidenceButton({ step, timestamp, evidence }, row) {
  const caption = `Evidence for step ${step}`;
  const onclick = () => {
    $("#steps img")?.remove();
    if (evidence.close_up) row.append(element("img", { src: evidence.close_up, alt: "Before and after" }));
    jumpToEvidence(timestamp, evidence.frame, caption);
  };
  const time = frameTime(timestamp);
  return element("button", { type: "button", className: "quiet", title: caption, ariaLabel: `${caption}, at ${time}`, onclick }, time);
}
