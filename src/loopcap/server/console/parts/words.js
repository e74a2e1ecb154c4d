// Numbers, times and calls as people read them.

import { query } from "./api.js";
import { h } from "./dom.js";
import { json, jsonAt, parse } from "./exact.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const MONEY = { style: "currency", currency: "USD" };
const DOLLARS = new Intl.NumberFormat("en", MONEY);
const CENTS = new Intl.NumberFormat("en", { ...MONEY, maximumFractionDigits: 4 });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

export const compact = (number) => COMPACT.format(number);
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const isActive = (run) => run.status === "queued" || run.status === "running";
export const threadLink = (id, run) => `#/threads/${encodeURIComponent(id)}${query({ run })}`;
export const searchLink = (filters) => `#/threads${query(filters)}`;
export const dollars = (amount) => (amount < 1 ? CENTS : DOLLARS).format(amount);
export const reasonInWords = (reason) => REASONS.get(reason) ?? reason.replaceAll("_", " ");

const REASONS = new Map([
  ["cycles", "cycle limit"],
  ["tool_calls", "tool call limit"],
  ["tokens", "token limit"],
  ["cost", "cost limit"],
  ["time", "time limit"],
  ["steps", "step limit"],
  ["loop", "repeated itself"],
  ["requested", "asked for a person"],
  ["needs_person", "needs a person"],
  ["held", "passed to its open ticket"],
]);

export function duration(seconds) {
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([least]) => seconds >= least) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(seconds < 1 ? 2 : 1))} ${unit}`;
}

export function moment(given) {
  const date = new Date(given);
  return `${DAY.format(date)}, ${CLOCK.format(date)}`;
}

export function when(moment) {
  const date = new Date(moment);
  const format = date.toDateString() === new Date().toDateString() ? CLOCK : DAY;
  return h("time", { datetime: moment, title: date.toLocaleString() }, format.format(date));
}

/** Text as it is, and any other value as JSON. */
export function plain(holder, key) {
  return typeof holder[key] === "string" ? holder[key] : jsonAt(holder, key, 2);
}

/** Each name with its value. */
export function fields(values) {
  const pair = (name) => [h("dt", json(name).slice(1, -1)), h("dd", jsonAt(values, name))];
  return h("dl.fields", Object.keys(values).map(pair));
}

/** refund(order_id="17") */
export function callText({ tool, args }) {
  const pairs = Object.keys(args).map((name) => `${json(name).slice(1, -1)}=${jsonAt(args, name)}`);
  return h("code.call", h("b", tool), `(${pairs.join(", ")})`);
}

/** A result's data, if it is a JSON object or list. */
export function parsed(result) {
  try {
    return /^[[{]/.test(result) ? parse(result) : null;
  } catch {
    return null;
  }
}
