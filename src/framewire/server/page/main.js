import { $, call, element, showError } from "./common.js";
import { startFrames } from "./frames.js";
import { startGenerating } from "./generate.js";
import { startQuestions } from "./questions.js";

function showView() {
  const wanted = location.hash === "#generate" ? "generate" : "understand";
  for (const view of ["understand", "generate"]) {
    $(`#view-${view}`).hidden = view !== wanted;
    $(`#tab-${view}`).ariaCurrent = view === wanted ? "page" : null;
  }
}

async function start() {
  const [models, api] = await Promise.all(["v1/models", "openapi.json"].map(async (path) => (await call(path)).json()));
  const chat = models.data.find((model) => model.task === "chat");
  const generator = models.data.find((model) => model.task !== "chat");
  $("#models").append(...models.data.map((model) => element("li", {}, model.id)));
  for (const hint of document.querySelectorAll("[data-needs]")) hint.hidden = Boolean({ chat, generator }[hint.dataset.needs]);

  const fields = api.paths["/v1/media/frames"].post.requestBody.content["application/json"].schema.properties;
  startFrames(fields.preset.anyOf[0].enum, chat?.id ?? "");
  if (chat) startQuestions();
  if (generator) startGenerating(generator);
  document.body.dataset.ready = "true";
}

addEventListener("hashchange", showView);
showView();
start().catch((error) => showError($("#read-error"), error));
