// The server's models. The list may be late or fail, as its upstream may, so the page works without it.

import { callJson, remembered } from "./api.js";
import { $, element, showWait } from "./dom.js";

// It fires "listed". Until then `isListed` is false, and either model may or may not be there.
export const models = Object.assign(new EventTarget(), { isListed: false, chat: null, generator: null });

let listing = remembered(fetchModels);

export const listModels = () => listing();

export function startModels() {
  // The header tells of a failure.
  const list = () => listModels().catch(() => {});
  $("#models-retry").addEventListener("click", () => {
    listing = remembered(fetchModels);
    list();
  });
  return list();
}

async function fetchModels() {
  const wait = showWait($("#models-status"), "Waiting for the list of models…");
  $("#models-retry").hidden = true;
  try {
    const { data } = await callJson("v1/models").finally(wait.end);
    show(data);
  } catch (error) {
    warn(`The models could not be listed. ${error.message}`);
    throw error;
  }
  return models;
}

function warn(text) {
  $("#models-status").textContent = text;
  $("#models-retry").hidden = false;
}

function show(listed) {
  models.chat = listed.find((model) => model.task === "chat");
  models.generator = listed.find((model) => model.task !== "chat");
  models.isListed = true;
  $("#models").replaceChildren(...listed.filter((model) => !model.warning).map((model) => element("li", {}, model.id)));
  if (models.chat?.warning) warn(models.chat.warning);
  for (const hint of document.querySelectorAll("[data-needs]")) hint.hidden = Boolean(models[hint.dataset.needs]);
  models.dispatchEvent(new Event("listed"));
}
