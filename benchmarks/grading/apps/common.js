const $ = (selector) => document.querySelector(selector);

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function toast(text) {
  dismissToast();
  add(document.body, "div", { id: "toast", textContent: text });
}

function dismissToast() {
  $("#toast")?.remove();
}

function menu(anchor, items, picked) {
  const box = anchor.getBoundingClientRect();
  const list = add(document.body, "div", { className: "menu" });
  Object.assign(list.style, { left: `${box.left}px`, top: `${box.bottom + 2}px` });
  for (const item of items) {
    add(list, "div", { textContent: item, onclick: () => (list.remove(), picked(item)) });
  }
}

function dropdown(button, items) {
  button.onclick = () => menu(button, items, (item) => (button.textContent = item));
}

// A dialog with a text field, or with only a question where `asksText` is false.
function ask(title, action, asksText, confirmed) {
  const dialog = add(document.body, "dialog");
  add(dialog, "h2", { textContent: title });
  const field = asksText && add(dialog, "input", { type: "text", spellcheck: false });
  const footer = add(dialog, "footer");
  add(footer, "button", { id: "cancel", textContent: "Cancel", onclick: () => dialog.remove() });
  footer.append(" ");
  const confirm = () => (dialog.remove(), confirmed(field?.value));
  add(footer, "button", { id: "ok", className: "main", textContent: action, onclick: confirm });
  dialog.showModal();
}
