// JSON in which no number changes: JavaScript rounds an id above 2^53, and writes 20.0 as 20.

const sources = new WeakMap(); // for an object or a list, how each such number in it was written
// These could hide or reorder part of a call that someone is asked to approve.
const INVISIBLE = /[\p{Cf}\u007f-\u009f]/gu;

export function parse(text) {
  return JSON.parse(text, function (key, value, context) {
    if (typeof value === "number" && context && String(value) !== context.source) {
      sources.set(this, (sources.get(this) ?? new Map()).set(key, context.source));
    }
    return value;
  });
}

/** Write `holder[key]` as it was read. A number's source is known only through its holder. */
export function jsonAt(holder, key, indent) {
  function exactly(name, value) {
    if (typeof value !== "number") return value;
    const [known, at] =
      value === holder[key] ? [sources.get(holder), key] : [sources.get(this), name];
    return known?.has(String(at)) ? JSON.rawJSON(known.get(String(at))) : value;
  }
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spell = (character) => character.split("").map(escape).join("");
  return JSON.stringify(holder[key], exactly, indent).replace(INVISIBLE, spell);
}

export const json = (value, indent) => jsonAt([value], 0, indent);

/** An older browser cannot keep such a number, so it must not be trusted with one. */
export const isInexact = (value) => !JSON.rawJSON && /(?<!["\w.])\d{16}|\de\+/.test(json(value));
