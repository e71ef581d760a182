// Talking to the server.

// Relative, so that the page works under a proxy's prefix; without credentials, which fetch refuses.
export const address = (path) => new URL(path, location.origin + location.pathname);

export const wasAborted = (error) => error?.name === "AbortError";

// A seed may have more digits than a JavaScript number holds, so it stays text.
export const parseJson = (text) => JSON.parse(text.replace(/("seed":\s*)(\d+)(?=\s*[,}])/g, '$1"$2"'));

const failAs = (message) => (error) => {
  throw wasAborted(error) ? error : new Error(message);
};
const brokeOff = failAs("The reply broke off.");

export async function call(path, body, options = {}) {
  const isJson = body && !(body instanceof FormData);
  const response = await fetch(address(path), {
    method: body ? "POST" : "GET",
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json" } : {},
    ...options,
  }).catch(failAs("The server cannot be reached."));
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`);
}

export async function callJson(path, body, options) {
  const response = await call(path, body, options);
  return parseJson(await response.text().catch(brokeOff));
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read().catch(brokeOff)).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const data of lines.filter((line) => line.startsWith("data:")).map((line) => line.slice(5).trim())) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
  brokeOff();
}

// A function that asks once, and again only after a failure.
export function remembered(ask) {
  let answer = null;
  return () => (answer ??= ask().catch((error) => {
    answer = null;
    throw error;
  }));
}

export const openApi = remembered(() => callJson("openapi.json"));
