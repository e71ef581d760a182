// A JSON schema as tables, one inside another. `api` is the OpenAPI document that its references point into.

import { element } from "./dom.js";

const MOST_NAMES = 6;

export const prose = (text = "") => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

export function example(value, title = "Example") {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return element("figure", {}, element("figcaption", {}, title), element("pre", {}, text));
}

export function resolved(api, node) {
  if (!node?.$ref) return node ?? {};
  const { $ref, ...own } = node;
  return { ...resolved(api, $ref.split("/").slice(1).reduce((within, key) => within?.[key], api)), ...own };
}

export function typeOf(api, node) {
  const schema = resolved(api, node);
  const arms = armsOf(schema).filter((arm) => arm.type !== "null");
  if (arms.length) return [...new Set(arms.map((arm) => typeOf(api, arm)))].join(schema.allOf ? " & " : " | ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ");
  if (schema.type === "array") return `[${(schema.prefixItems ?? [schema.items]).map((item) => typeOf(api, item)).join(", ")}]`;
  return schema.format === "binary" ? "file" : [schema.type ?? (schema.properties ? "object" : "any")].flat().join(" | ");
}

// The elements that describe a whole body.
export function describeSchema(api, node) {
  const [schema, objects] = [resolved(api, node), objectsIn(api, node)];
  const examples = (schema.examples ?? []).map((value) => example(value));
  if (schema.properties) return [...describeObject(api, schema), ...examples];
  const words = [...prose(schema.description), schema.type ? ` (${typeOf(api, schema)})` : ""];
  return [element("p", { className: "hint" }, ...words), ...objects.map((object) => nested(api, object)), ...examples];
}

export function fieldTable(api, { properties, required = [] }) {
  const rows = Object.entries(properties).flatMap(([name, node]) => {
    const field = resolved(api, node);
    const usual = (field.default ?? null) === null ? "" : ` = ${JSON.stringify(field.default)}`;
    const examples = (field.examples ?? []).flatMap((value) => [" Example: ", element("code", {}, JSON.stringify(value))]);
    const row = element(
      "tr",
      {},
      element("td", {}, element("code", {}, name), required.includes(name) ? " (required)" : ""),
      element("td", {}, typeOf(api, field), usual),
      element("td", {}, ...prose(field.description), ...examples),
    );
    const inner = objectsIn(api, field).map((object) => nested(api, object));
    return inner.length ? [row, element("tr", { className: "nested" }, element("td", { colSpan: 3 }, ...inner))] : [row];
  });
  return element("table", {}, ...rows);
}

const armsOf = (schema) => schema.anyOf ?? schema.oneOf ?? schema.allOf ?? [];

// The objects with fields that a value may be, or may hold.
function objectsIn(api, node) {
  const schema = resolved(api, node);
  if (schema.properties) return [schema];
  const inner = [...armsOf(schema), ...(schema.prefixItems ?? []), schema.items, schema.additionalProperties];
  const found = inner.filter((each) => typeof each === "object").flatMap((each) => objectsIn(api, each));
  return [...new Map(found.map((object) => [JSON.stringify(object), object])).values()];
}

function describeObject(api, schema) {
  return [element("p", { className: "hint" }, ...prose(schema.description)), fieldTable(api, schema)];
}

// It is filled when it is first opened, since a schema may hold itself.
function nested(api, schema) {
  const names = Object.keys(schema.properties);
  const shown = names.length > MOST_NAMES ? [...names.slice(0, MOST_NAMES), "…"] : names;
  const details = element("details", {}, element("summary", {}, `{${shown.join(", ")}}`));
  details.addEventListener("toggle", () => details.append(...describeSchema(api, schema)), { once: true });
  return details;
}
