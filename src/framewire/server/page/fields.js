// A form's fields as a request's. Each field has the name that the server knows it by.

export const labelOf = (field) => `“${field.labels[0].querySelector("span").textContent.replace(" (s)", "")}”`;

// A hidden field is disabled too, so that it is neither checked nor sent.
export function showField(field, isShown) {
  field.disabled = !isShown;
  field.closest(".field, label").hidden = !isShown;
}

// The values of those `fields` that are in use and filled in. It throws if one is not valid.
export function valuesOf(fields) {
  const used = [...fields].filter((field) => field.name && !field.disabled);
  const wrong = used.find((field) => !field.validity.valid);
  if (wrong) throw new Error(`${labelOf(wrong)}: ${wrong.validationMessage}`);
  const filled = used.filter((field) => (["radio", "checkbox"].includes(field.type) ? field.checked : field.value !== ""));
  const valueOf = (field) => (["number", "range"].includes(field.type) ? field.valueAsNumber : field.value);
  return Object.fromEntries(filled.map((field) => [field.name, valueOf(field)]));
}
