// Starts the parts, and shows one view. The views share one document, so that leaving one loses nothing.

import { startAsking } from "./ask.js";
import { showDocs } from "./docs.js";
import { $, showError } from "./dom.js";
import { startFrames } from "./frames.js";
import { startGenerating } from "./generate.js";
import { startGrading } from "./grade.js";
import { startModels } from "./models.js";
import { startPlayer } from "./player.js";
import { startReading } from "./reading.js";
import { listPresets, startSampling } from "./sampling.js";
import { startSource } from "./source.js";

const VIEWS = ["understand", "generate", "api"];

function showView() {
  const usual = location.pathname.endsWith("/docs") ? "api" : "understand";
  const wanted = VIEWS.find((view) => location.hash === `#${view}`) ?? usual;
  for (const view of VIEWS) {
    $(`#view-${view}`).hidden = view !== wanted;
    $(`#tab-${view}`).ariaCurrent = view === wanted ? "page" : null;
  }
  if (wanted !== "api") return;
  showError($("#api-error"), null);
  showDocs().catch((error) => showError($("#api-error"), error.message));
}

for (const start of [startSource, startSampling, startReading, startPlayer, startFrames]) start();
for (const start of [startAsking, startGrading, startGenerating]) start();
addEventListener("hashchange", showView);
showView();

// The page is in use before these arrive.
const presets = listPresets().catch((error) => showError($("#read-error"), `The presets could not be listed. ${error.message}`));
await Promise.all([presets, startModels()]);
document.body.dataset.ready = "true";
