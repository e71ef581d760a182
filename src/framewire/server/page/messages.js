// The server writes for programmers. This puts its messages in the page's terms; nothing is decided by them.

import { labelOf } from "./fields.js";

const ADVICE = [
  ["Read it with load_audio.", "Choose a file that has a picture."],
  ["It may have expired or been deleted.", "Its upload may have expired or been deleted. Choose it again."],
  [", or give a reference.", "."],
  ["Raise max_changes to see them all.", "Grade a shorter span, with “From” and “To”, to see them all."],
];
// Only whoever starts the server can change these.
const SETTING = /^(allow_[a-z]+|max_(source|output|frame)_[a-z]+|deadline_seconds)$/;
// A name such as `end` is a plain word too, so it counts only where a rule or a value follows.
const NAME = /\bfile-[0-9a-f]{40}\b|(?<=^|\s)(?:[a-z]+(?:_[a-z]+)+(?=[.,:;]?(?:\s|$))|[a-z]+(?= must | is \d| \(\d))/g;

// `form` has the fields that the request was made from, and `fileName` is that of the upload. `terms` maps
// further names to the page's words.
export function reworded(message, { form, fileName, terms = new Map() }) {
  const advised = ADVICE.reduce((text, [theirs, ours]) => text.replace(theirs, ours), message);
  // In one pass, so that a file's name is never itself reworded.
  return advised.replace(NAME, (name) => {
    if (name.startsWith("file-")) return fileName ?? name;
    if (terms.has(name)) return terms.get(name);
    if (SETTING.test(name)) return `the server's --${name.replaceAll("_", "-")}`;
    const field = form?.elements.namedItem(name);
    return field?.labels?.length ? labelOf(field) : name;
  });
}
