// Numbers, times and calls as people read them.

import { h } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
// These could hide or reorder part of a call that someone is asked to approve.
const INVISIBLE = /[\p{Cf}\u007f-\u009f]/gu;

export const compact = (number) => COMPACT.format(number);
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const isActive = (run) => run.status === "queued" || run.status === "running";
export const threadLink = (id) => `#/threads/${encodeURIComponent(id)}`;

export function when(moment) {
  const date = new Date(moment);
  const format = date.toDateString() === new Date().toDateString() ? CLOCK : DAY;
  return h("time", { datetime: moment, title: date.toLocaleString() }, format.format(date));
}

export function json(value, indent) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spell = (character) => character.split("").map(escape).join("");
  return JSON.stringify(value, null, indent).replace(INVISIBLE, spell);
}

/** refund(order_id="17") */
export function callText({ tool, args }) {
  const pairs = Object.entries(args).map(([name, v]) => `${json(name).slice(1, -1)}=${json(v)}`);
  return h("code.call", h("b", tool), `(${pairs.join(", ")})`);
}

/** A result's data, if it is a JSON object or list. */
export function parsed(result) {
  try {
    return /^[[{]/.test(result) ? JSON.parse(result) : null;
  } catch {
    return null;
  }
}
