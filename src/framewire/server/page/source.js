// Choosing the video: a file, which is uploaded, or a URL.

import { call, callJson, wasAborted } from "./api.js";
import { $, showError } from "./dom.js";
import { reworded } from "./messages.js";

const UPLOAD_KEPT_SECONDS = 24 * 3600;

// It fires "chosen", and then "opened" once `reference` says to the server where the video is.
export const source = Object.assign(new EventTarget(), { name: null, file: null, reference: null });
let opening = new AbortController();

// For a message about this video, or about the sampling of it.
export const rewordReading = (message) => reworded(message, { form: $("#sampling"), fileName: source.name });

export function startSource() {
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
      document.body.classList.toggle("dragging", type === "dragover");
      // A file that another part of the page has taken is no video.
      const [file] = event.dataTransfer.files;
      if (type === "drop" && file && !event.defaultPrevented) open(file);
      event.preventDefault();
    });
  }
}

async function open(chosen) {
  location.hash = "understand";
  opening.abort();
  const { signal } = (opening = new AbortController());
  if (source.reference?.file_id) call(`v1/files/${source.reference.file_id}`, null, { method: "DELETE" }).catch(() => {});
  const file = chosen instanceof File ? chosen : null;
  const name = file?.name ?? (chosen.split(/[?#]/)[0].split("/").findLast(Boolean) || chosen);
  const replaces = source.name !== null;
  Object.assign(source, { name, file, reference: null }).dispatchEvent(new CustomEvent("chosen", { detail: { replaces } }));
  showError($("#read-error"), null);
  $("#source-name").textContent = name;
  $("#source-facts").textContent = "Uploading…";
  try {
    source.reference = file ? { file_id: await upload(file, signal) } : { url: chosen };
    source.dispatchEvent(new Event("opened"));
  } catch (error) {
    if (wasAborted(error)) return;
    $("#source-facts").textContent = "Not uploaded";
    showError($("#read-error"), `${name} was not uploaded. ${rewordReading(error.message)}`);
  }
}

async function upload(file, signal) {
  const body = new FormData();
  body.set("expires_after[seconds]", UPLOAD_KEPT_SECONDS);
  body.set("file", file);
  return (await callJson("v1/files", body, { signal })).id;
}
