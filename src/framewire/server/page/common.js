// Talking to the server, and making elements. Text from anywhere only ever becomes text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Relative, so that the page works under a proxy's prefix; without credentials, which fetch refuses.
export const address = (path) => new URL(path, location.origin + location.pathname);

export async function call(path, body, options = {}) {
  const isJson = body && !(body instanceof FormData);
  const response = await fetch(address(path), {
    method: body ? "POST" : "GET",
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json" } : {},
    ...options,
  }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`);
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const data of lines.filter((line) => line.startsWith("data:")).map((line) => line.slice(5).trim())) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
  throw new Error("The reply broke off.");
}

export function showError(place, error) {
  if (error?.name === "AbortError") return;
  place.textContent = error?.message ?? "";
  place.hidden = !error;
}

export function showNotes(list, notes) {
  list.replaceChildren(...notes.map((note) => element("li", {}, note)));
}

// A form whose button runs `work(signal)`, and reads Stop meanwhile. Gives a function that stops it too.
export function stoppable(form, errorPlace, work) {
  const button = $("button", form);
  const label = button.textContent;
  let running = null;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (running) return running.abort();
    running = new AbortController();
    Object.assign(button, { textContent: "Stop", formNoValidate: true });
    showError(errorPlace, null);
    await work(running.signal).catch((error) => showError(errorPlace, error));
    running = null;
    Object.assign(button, { textContent: label, formNoValidate: false });
  });
  return () => running?.abort();
}

export function clock(seconds, digits = 2) {
  const rounded = Number(seconds.toFixed(digits));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

// A frame's time keeps its microseconds, so that it selects that frame when it is sent back.
export const frameTime = (seconds) => clock(seconds, 6).replace(/0{1,4}$/, "");

export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const count = (number) => number.toLocaleString("en-US");
