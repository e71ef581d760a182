// Making and showing elements. Text from anywhere only ever becomes text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// On a narrow screen, what a button brings about is often far from the button.
export const reveal = (place) => place.scrollIntoView({ block: "nearest" });

export function showError(place, message) {
  place.textContent = message ?? "";
  place.hidden = !message;
  if (message) reveal(place);
}

export function showNotes(list, notes) {
  list.replaceChildren(...notes.filter(Boolean).map((note) => element("li", {}, note)));
}

// Makes `link` save `blob`, and frees what it saved before.
export function offer(link, blob, name) {
  URL.revokeObjectURL(link.href);
  Object.assign(link, { href: URL.createObjectURL(blob), download: name, hidden: false });
}

// Shows `text` with the seconds that pass. `say` changes the text, and `end` removes both.
export function showWait(place, text) {
  // A screen reader would read out every tick.
  const [words, elapsed] = [element("span", {}, text), element("span", { ariaHidden: "true" })];
  const began = performance.now();
  const timer = setInterval(() => (elapsed.textContent = ` ${Math.round((performance.now() - began) / 1000)} s`), 1000);
  place.replaceChildren(words, elapsed);
  return {
    say(next) {
      if (words.textContent !== next) words.textContent = next;
    },
    end() {
      clearInterval(timer);
      place.replaceChildren();
    },
  };
}
