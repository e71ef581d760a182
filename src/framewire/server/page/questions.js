// Asking about the frames on the page, and grading their video.

import { $, call, count, duration, element, events, frameTime, stoppable } from "./common.js";
import { current, jumpToEvidence } from "./frames.js";

const VERDICTS = new Map([
  [true, ["✓", "completed", "Completed"]],
  [false, ["✕", "not-completed", "Not completed"]],
  [null, ["?", "hint", "Cannot tell"]],
]);

export function startQuestions() {
  const forms = [$("#ask"), $("#grade")];
  const stoppers = [ask, grade].map((work, at) => stoppable(forms[at], $(".error", forms[at]), work));
  current.addEventListener("frames", () => forms.forEach((form) => ($("button", form).disabled = false)));
  current.addEventListener("source", () => {
    stoppers.forEach((stop) => stop());
    forms.forEach((form) => ($("button", form).disabled = $(".error", form).hidden = true));
    $("#answer").hidden = true;
    for (const place of ["#steps", "#grade-notes", "#ask-status", "#grade-status"]) $(place).replaceChildren();
  });
  // The rubric is either typed or a file, whichever came last.
  const { rubric, file } = $("#grade");
  file.addEventListener("change", () => (rubric.required = !file.value) || (rubric.value = ""));
  rubric.addEventListener("input", () => ([file.value, rubric.required] = ["", true]));
}

async function ask(signal) {
  const [{ question }, answer, began] = [$("#ask"), $("#answer"), performance.now()];
  const content = [
    { type: "video_url", video_url: { ...current.source, ...current.options } },
    { type: "text", text: question.value.trim() || question.placeholder },
  ];
  const body = { messages: [{ role: "user", content }], stream: true, stream_options: { include_usage: true } };
  let summary = "";
  answer.replaceChildren();
  $("#ask-status").textContent = `The model is looking at ${current.reply.frames.length} frames…`;
  try {
    let tokens = 0;
    for await (const event of events(await call("v1/chat/completions", body, { signal }))) {
      answer.append(event.choices?.[0]?.delta?.content ?? "");
      answer.hidden = false;
      tokens = event.usage?.prompt_tokens ?? tokens;
    }
    summary = `${duration(performance.now() - began)}${tokens ? ` · ${count(tokens)} prompt tokens` : ""}`;
  } finally {
    $("#ask-status").textContent = summary;
  }
}

async function grade(signal) {
  const [status, began] = [$("#grade-status"), performance.now()];
  let summary = "";
  for (const place of ["#steps", "#grade-notes"]) $(place).replaceChildren();
  status.textContent = "Looking for changes…";
  try {
    for await (const event of events(await call("v1/grade", gradeBody(), { signal }))) {
      if (event.object === "grades") {
        $("#steps").append(...event.steps.map(stepRow));
        $("#grade-notes").append(...event.warnings.map((warning) => element("li", {}, warning)));
        const [done, unsure] = [true, null].map((it) => event.steps.filter((step) => step.completed === it).length);
        const parts = [`${done} of ${event.steps.length} completed`, unsure && `${unsure} could not be told`];
        summary = [...parts.filter(Boolean), duration(performance.now() - began)].join(" · ");
      } else if (event.total) {
        status.textContent = `Grading… ${event.done} of ${event.total}`;
      }
    }
  } finally {
    status.textContent = summary;
  }
}

function gradeBody() {
  const [{ rubric, file }, { start, end }, body] = [$("#grade"), current.options, new FormData()];
  for (const [name, value] of Object.entries(current.source)) body.set(`source[${name}]`, value);
  for (const [name, value] of Object.entries({ start, end, evidence: true, stream: true })) {
    if (value != null) body.set(name, value);
  }
  body.set("rubric", file.files[0] ?? new Blob([rubric.value]));
  return body;
}

function stepRow(step) {
  const [sign, className, title] = VERDICTS.get(step.completed);
  const notes = [step.out_of_order && "Out of order.", step.undone && "Undone later.", step.notes].filter(Boolean);
  const row = element(
    "button",
    { type: "button", disabled: !step.evidence },
    element("b", { className, title, ariaLabel: title }, sign),
    element("span", {}, `${step.step}. ${step.description}`),
    element("time", {}, step.evidence ? frameTime(step.timestamp) : ""),
    element("small", {}, notes.join(" ")),
  );
  row.onclick = () => {
    $("#steps img")?.remove();
    if (step.evidence.close_up) row.append(element("img", { src: step.evidence.close_up, alt: "Before and after" }));
    jumpToEvidence(step.timestamp, step.evidence.frame, `Evidence for step ${step.step}`);
  };
  return element("li", {}, row);
}
