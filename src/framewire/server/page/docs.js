// The OpenAPI file as a view. The usual viewers come from a CDN, which a closed network cannot reach.

import { openApi, remembered } from "./api.js";
import { $, element } from "./dom.js";
import { describeSchema, example, fieldTable, prose, resolved } from "./schemas.js";

const PLACES = { path: "Path", query: "Query", header: "Headers" };
const heading = (text) => element("h3", {}, text);

export const showDocs = remembered(async () => {
  const api = await openApi();
  const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
  );
  const groups = [...Map.groupBy(operations, (operation) => operation.tags?.[0] ?? "Other")];
  $("#reference").replaceChildren(
    element("p", {}, ...prose(api.info.description)),
    ...groups.flatMap(([tag, members]) => [element("h2", {}, tag), ...members.map((each) => describeOperation(api, each))]),
  );
});

function describeOperation(api, { path, method, description, parameters = [], requestBody, responses }) {
  const [successes, failures] = [true, false].map((wanted) =>
    Object.entries(responses).filter(([status]) => status < "4" === wanted),
  );
  const describeReplies = (replies) =>
    replies.flatMap(([status, reply]) => describeContent(api, `Reply ${status}`, resolved(api, reply)));
  return element(
    "details",
    { className: "card" },
    element("summary", {}, element("b", {}, method.toUpperCase()), path),
    element("p", {}, ...prose(description)),
    ...describeParameters(api, parameters.map((each) => resolved(api, each))),
    ...(requestBody ? describeContent(api, "Body", resolved(api, requestBody)) : []),
    ...describeReplies(successes),
    element("details", { hidden: !failures.length }, element("summary", {}, "Errors"), ...describeReplies(failures)),
  );
}

function describeParameters(api, parameters) {
  return [...Map.groupBy(parameters, (each) => each.in)].flatMap(([place, members]) => {
    const properties = Object.fromEntries(members.map(({ name, description, schema }) => [name, { description, ...schema }]));
    const required = members.filter((each) => each.required).map((each) => each.name);
    return [heading(PLACES[place] ?? place), fieldTable(api, { properties, required })];
  });
}

// Media types that hold the same, such as JSON and a form, are described once.
function describeContent(api, title, { content = {} }) {
  const schemaOf = (media) => media.itemSchema ?? media.schema ?? {};
  const alike = [...Map.groupBy(Object.entries(content), ([, media]) => JSON.stringify(schemaOf(media))).values()];
  if (!alike.length) return [heading(title)];
  return alike.flatMap((members) => [
    heading(`${title}: ${members.map(([type]) => type).join(" or ")}`),
    ...members.flatMap(([, media]) => examplesOf(api, media)),
    ...describeSchema(api, schemaOf(members[0][1])),
  ]);
}

function examplesOf(api, media) {
  const named = Object.entries(media.examples ?? {}).map(([name, node]) => {
    const { value, summary = name } = resolved(api, node);
    return example(value, `Example: ${summary}`);
  });
  return "example" in media ? [example(media.example), ...named] : named;
}
