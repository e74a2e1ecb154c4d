// A list that keeps itself up to date, moves nothing under the pointer, and says where it ends.

import { poll, report } from "./api.js";
import { h, sync } from "./dom.js";
import { action } from "./problems.js";

const MOST = 500; // in one request

/**
 * `load(limit, after)` gives a page, and `cursor` the id of one of its records. `expand` turns a
 * record into items, each with a `key`. While the pointer is over the list, or always if it
 * `holds`, what has gone keeps its place and what is new goes at the end.
 */
export function liveList({ signal, load, cursor, expand, draw, none, ending, ...options }) {
  const { page = 50, seconds = 3, holds = false, tag = "div" } = options;
  const list = h(tag);
  const foot = h(".list-end");
  const element = h(".list", { onpointerleave: () => show(true) }, list, foot);
  let [wanted, turns, hasMore] = [page, 0, false];
  let [latest, shown] = [null, []];
  expand ??= (record) => [{ key: cursor(record), ...record }];

  async function refresh() {
    const [turn, records] = [++turns, []];
    for (let isFull = true; isFull && records.length <= wanted;) {
      const limit = Math.min(wanted + 1 - records.length, MOST);
      const got = await load(limit, records.length ? cursor(records.at(-1)) : null);
      records.push(...got);
      isFull = got.length === limit;
    }
    if (turn !== turns) return;
    hasMore = records.length > wanted;
    latest = new Map(
      records
        .slice(0, wanted)
        .flatMap(expand)
        .map((item) => [item.key, item]),
    );
    show();
  }

  function show(hasLeft) {
    if (!latest) return;
    const isPointedAt = !hasLeft && matchMedia("(hover: hover)").matches && list.matches(":hover");
    const old = holds || isPointedAt ? shown.map((item) => [item.key, item]) : [];
    shown = [...new Map([...old, ...latest]).values()];
    sync(list, shown, draw);
    shown.forEach(({ key }, at) =>
      list.children[at].toggleAttribute("data-gone", !latest.has(key)),
    );
    const words = ending?.(latest.size, hasMore);
    sync(foot, shown.length ? [words && { words }, hasMore && "more"] : ["none"], drawEnd);
    options.shown?.();
  }

  function drawEnd(part) {
    if (part === "none") return none();
    if (part !== "more") return h("p.soft", part.words);
    return h("button", { onclick: action(() => ((wanted += page), refresh())) }, "Show more");
  }

  function restart() {
    [wanted, shown] = [page, []];
    return refresh().catch(report);
  }

  poll(seconds, signal, refresh);
  return { element, restart, refresh: () => refresh().catch(report) };
}
