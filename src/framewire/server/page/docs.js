// The OpenAPI file as a page. The usual viewers come from a CDN, which a closed network cannot reach.

import { $, call, element } from "./common.js";

const api = await (await call("openapi.json")).json();
const resolved = (schema) => (schema?.$ref ? api.components.schemas[schema.$ref.split("/").pop()] : schema);
const prose = (text = "") => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

function typeOf(reference) {
  const schema = resolved(reference);
  if (schema.anyOf) return [...new Set(schema.anyOf.filter((arm) => arm.type !== "null").map(typeOf))].join(" | ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ");
  if (schema.type === "array") return `[${typeOf(schema.items ?? {})}]`;
  if (schema.properties) return `{${Object.keys(schema.properties).join(", ")}}`;
  return schema.format === "binary" ? "file" : (schema.type ?? "any");
}

function table(title, schema) {
  const rows = Object.entries(schema?.properties ?? {}).map(([name, field]) =>
    element(
      "tr",
      {},
      element("td", {}, element("code", {}, name), schema.required?.includes(name) ? " (required)" : ""),
      element("td", {}, typeOf(field), (field.default ?? null) === null ? "" : ` = ${JSON.stringify(field.default)}`),
      element("td", {}, ...prose(field.description)),
    ),
  );
  return rows.length ? [element("h3", { className: "hint" }, title), element("table", {}, ...rows)] : [];
}

function describe({ path, method, description, parameters = [], requestBody, responses }) {
  const query = parameters.filter((each) => each.in === "query").map((each) => [each.name, each.schema]);
  const [takes, gives] = [requestBody?.content ?? {}, responses[200].content ?? {}];
  return element(
    "details",
    { className: "card" },
    element("summary", {}, element("b", {}, method.toUpperCase()), path),
    element("p", {}, ...prose(description)),
    ...table("Query", { properties: Object.fromEntries(query) }),
    ...table(`Body: ${Object.keys(takes).join(" or ")}`, Object.values(takes)[0]?.schema),
    element("p", { className: "hint" }, `Answers with ${Object.keys(gives).join(" or ")}.`),
    ...table("Reply", resolved(gives["application/json"]?.schema)),
  );
}

const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
);
$("#reference").prepend(element("p", {}, api.info.description));
for (const tag of new Set(operations.map((operation) => operation.tags[0]))) {
  $("#reference").append(element("h2", {}, tag), ...operations.filter((each) => each.tags[0] === tag).map(describe));
}
