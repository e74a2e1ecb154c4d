// Finding threads by their words and by what happened in them.

import { get, query } from "../parts/api.js";
import { badge, empty, h, icon, select, sync } from "../parts/dom.js";
import { liveList } from "../parts/list.js";
import { count, moment, reasonInWords, searchLink, threadLink, when } from "../parts/words.js";

const STATUSES = ["answered", "waiting", "escalated", "stopped", "failed", "cancelled", "running"];
const AGES = [
  [1, "Last 24 hours"],
  [7, "Last 7 days"],
  [30, "Last 30 days"],
];
// The filters that come by a link, and have no control of their own
const CHIPS = {
  reason: (reason) => `Reason: ${reasonInWords(reason)}`,
  tool: (tool) => `Called ${tool}`,
  failed_tool: (tool) => `${tool} failed`,
  waited: () => "Waited for a person",
  since: (time) => `From ${Date.parse(time) ? moment(time) : time}`,
  until: (time) => `Before ${Date.parse(time) ? moment(time) : time}`,
};

export function threadsPage(app, asked) {
  const filters = { ...asked };
  const chips = h(".actions");
  let timer;

  const found = liveList({
    signal: app.signal,
    tag: ".rows",
    seconds: 10,
    load(limit, after) {
      const { days, q, ...rest } = filters;
      const since = days > 0 && new Date(Date.now() - days * 86_400_000).toISOString();
      if (q && !/[\p{L}\p{N}]/u.test(q)) return [];
      return get(`threads${query({ since, ...rest, q, limit, after })}`);
    },
    cursor: (thread) => thread.thread_id,
    draw: (thread) => drawRow(thread, filters.q),
    ending: (shown, hasMore) => (hasMore ? `The latest ${shown}` : count(shown, "thread")),
    none: () => empty("search", "No thread matches", "Try fewer words or fewer filters."),
  });

  function change(name, value, delay = 0) {
    filters[name] = value;
    if (name === "days") filters.since = filters.until = "";
    history.replaceState(null, "", searchLink(filters));
    drawChips();
    clearTimeout(timer);
    timer = setTimeout(found.restart, delay);
  }

  function drawChips() {
    sync(
      chips,
      Object.keys(CHIPS).filter((name) => filters[name]),
      (name) => {
        const about = { title: "Remove this filter", onclick: () => change(name, "") };
        return h("button.chip", about, CHIPS[name](filters[name]), icon("close"));
      },
    );
  }

  const field = (name, label) =>
    h("input", {
      type: "search",
      name,
      "aria-label": label,
      placeholder: label,
      maxlength: 200,
      value: filters[name],
      oninput: ({ target }) => change(name, target.value.trim(), 200),
    });
  const choice = (name, label, any, choices) =>
    select(label, [["", any], ...choices], filters[name] ?? "", ({ target }) =>
      change(name, target.value),
    );
  const twice = (values) => [...new Set(values.filter(Boolean))].map((value) => [value, value]);
  drawChips();
  const controls = h(
    ".filters",
    { role: "search" },
    field("q", "Search messages, answers, calls and ids"),
    choice("agent", "Agent", "Any agent", twice([...app.agents.map((a) => a.name), filters.agent])),
    choice("status", "Status", "Any status", twice(STATUSES)),
    choice(
      "days",
      "Period",
      "Any time",
      AGES.map(([days, label]) => [String(days), label]),
    ),
    field("owner", "Owner's id"),
  );
  return h(
    ".page",
    app.bar("Threads"),
    h(".scroller", h(".column", controls, chips, found.element)),
  );
}

function drawRow(thread, words) {
  const { thread_id, title, input, agent, owner, trial, runs, status, trouble, match } = thread;
  const second = match && match.text !== title ? match.text : runs > 1 && input;
  const about = [agent, owner, runs > 1 && count(runs, "run")].filter(Boolean).join(" · ");
  const earlier = match && match.status !== status ? match.status : trouble;
  return h(
    "a.row",
    { href: threadLink(thread_id, match?.run_id) },
    h(
      "div",
      h("b.line", { dir: "auto" }, marked(title, words)),
      h("small.line", about, second && [" · ", h("bdi", marked(second, words))]),
    ),
    h(
      ".marks",
      trial && badge("trial"),
      earlier && earlier !== status && badge(earlier, `earlier ${earlier}`),
      badge(status),
      when(match?.created_at ?? thread.updated_at),
    ),
  );
}

function marked(text, asked) {
  const words = asked?.match(/[\p{L}\p{N}]+/gu);
  if (!words) return text;
  const parts = text.split(new RegExp(`(?<![a-z\\d])(${words.join("|")})`, "iu"));
  return parts.map((part, at) => (at % 2 ? h("mark", part) : part));
}
