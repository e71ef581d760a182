// Asking the model about the frames on the page.

import { call, events } from "./api.js";
import { $, reveal, showNotes } from "./dom.js";
import { count, duration, frameCount } from "./format.js";
import { startQuestion } from "./questions.js";
import { currentFrames, reading } from "./reading.js";
import { source } from "./source.js";
import { unlessAborted } from "./tasks.js";

const form = $("#ask");
const ENDINGS = {
  length: "The model reached its limit of tokens, so this answer is cut short.",
  content_filter: "The model's content filter cut this answer short.",
};
// The options of the frames that the answer on the page is about, as JSON.
let answeredFor = null;

export function startAsking() {
  startQuestion(form, ask, { restarts: true });
  reading.addEventListener("frames", showOutdated);
}

async function ask(signal, say) {
  const question = form.question.value.trim() || form.question.placeholder;
  say("Reading the frames…");
  const { options, reply } = await unlessAborted(currentFrames(), signal);
  const [began, frames] = [performance.now(), frameCount(reply.frames.length)];
  say(`The model is looking at ${frames}…`);
  let [hasBegun, ending, tokens] = [false, null, 0];
  try {
    for await (const event of events(await call("v1/chat/completions", chatBody(question, options), { signal }))) {
      const { delta, finish_reason: reason } = event.choices?.[0] ?? {};
      [ending, tokens] = [reason ?? ending, event.usage?.prompt_tokens ?? tokens];
      if (!delta?.content) continue;
      // The last answer stays until there is a new one.
      if (!hasBegun) beginAnswer(question, options);
      $("#answer").append(delta.content);
      if (!hasBegun) reveal($(".result", form));
      hasBegun = true;
      say("Answering…");
    }
  } catch (error) {
    if (hasBegun) showEnding(signal.aborted ? "This answer was stopped before its end." : "This answer broke off before its end.");
    throw error;
  }
  if (!hasBegun) throw new Error(`The model gave no answer${ending === "length" ? " within its limit of tokens" : ""}.`);
  if (ending && ending !== "stop") showEnding(ENDINGS[ending] ?? `The model ended this answer early (${ending}).`);
  const facts = [frames, duration(performance.now() - began), tokens && `${count(tokens)} prompt tokens`];
  $("#answer-facts").textContent = facts.filter(Boolean).join(" · ");
  reveal($(".result", form));
}

function chatBody(question, options) {
  const content = [
    { type: "video_url", video_url: { ...source.reference, ...options } },
    { type: "text", text: question },
  ];
  return { messages: [{ role: "user", content }], stream: true, stream_options: { include_usage: true } };
}

function beginAnswer(question, options) {
  answeredFor = JSON.stringify(options);
  $("#asked").textContent = question;
  for (const place of ["#answer", "#answer-ending", "#answer-facts"]) $(place).replaceChildren();
  $(".result", form).hidden = false;
  showOutdated();
}

const showEnding = (text) => showNotes($("#answer-ending"), [text]);

function showOutdated() {
  $("#answer-outdated").hidden = answeredFor === JSON.stringify(reading.frames.options);
}
