// How the agents have been doing. Every figure and every bar leads to its runs.

import { get, poll, query } from "../parts/api.js";
import { empty, h, select, sync } from "../parts/dom.js";
import { plot, roundedUp } from "../parts/plot.js";
import { compact, count, dollars, duration, reasonInWords, searchLink } from "../parts/words.js";

const RANGES = new Map([
  ["day", { label: "24 hours", hours: 1, spans: 24 }],
  ["week", { label: "7 days", hours: 6, spans: 28 }],
  ["month", { label: "30 days", hours: 24, spans: 30 }],
  ["quarter", { label: "90 days", hours: 72, spans: 30 }],
]);
const OUTCOMES = ["answered", "escalated", "stopped", "failed", "cancelled"];
const TONES = 6;
const sum = (amounts) => amounts.reduce((a, b) => a + b, 0);

export function overviewPage(app, _, asked) {
  const range = RANGES.has(asked.range) ? asked.range : "week";
  const { hours, spans } = RANGES.get(range);
  const here = (changes) => `#/overview${query({ range, agent: asked.agent, ...changes })}`;
  const go = (name) => (event) => (location.hash = here({ [name]: event.target.value }));
  const names = [...new Set([...app.agents.map(({ name }) => name), asked.agent].filter(Boolean))];
  const agents = [["", "All agents"], ...names.map((name) => [name, name])];
  const ranges = [...RANGES].map(([value, { label }]) => [value, label]);
  const body = h("div");

  poll(15, app.signal, async () => {
    const utc_offset = Math.round(-new Date().getTimezoneOffset() / 60);
    const data = await get(`overview${query({ hours, spans, utc_offset })}`);
    if (body.querySelector("a:hover, a:focus")) return;
    sync(body, [data], () => draw(data, hours, asked.agent, here));
  });
  const choices = [
    select("Agent", agents, asked.agent ?? "", go("agent")),
    select("Period", ranges, range, go("range")),
  ];
  return h(".page", app.bar("Overview", h("span.line"), choices), h(".scroller", body));
}

/** Sums over some agents' metrics: `of` for each span, and `total` for the whole period. */
function figures(metrics, length) {
  const labels = (metric) => [
    ...new Set(metrics.flatMap((each) => Object.keys(each[metric] ?? {}))),
  ];
  const of = (metric, label) => {
    const pairs = metrics.flatMap((each) => Object.entries(each[metric] ?? {}));
    const lists = pairs.filter(([name]) => name === (label ?? name));
    return Array.from({ length }, (_, at) => sum(lists.map(([, amounts]) => amounts[at])));
  };
  const total = (metric, label) => sum(of(metric, label));
  const mean = (metric, per) => (total(per) ? duration(total(metric) / total(per)) : "–");
  const isPriced = total("cost_usd") || !total("unpriced");
  const summary = {
    Runs: total("runs").toLocaleString("en"),
    Answered: `${Math.floor((100 * total("runs", "answered")) / total("runs"))}%`,
    Cost: isPriced ? dollars(total("cost_usd")) : "unknown",
    Tokens: compact(total("tokens")),
    "Mean time": mean("seconds", "runs"),
    "Mean wait for a person": mean("waited", "waits"),
  };
  return { labels, of, total, summary };
}

function draw({ edges, agents }, hours, agent, here) {
  const chosen = Object.entries(agents).filter(([name]) => name === (agent ?? name));
  if (!chosen.length) {
    return empty("chart", "No finished runs", "Choose a longer period, or start a new chat.");
  }
  const day = hours > 1 ? { month: "short", day: "numeric" } : {};
  const format = new Intl.DateTimeFormat(undefined, hours < 24 ? { ...day, hour: "numeric" } : day);
  const spans = edges.slice(1).map((until, at) => {
    return { since: edges[at], until, label: format.format(new Date(edges[at])) };
  });
  const link = (filters) => (span) =>
    searchLink({ agent, ...filters, since: span?.since ?? edges[0], until: span?.until });
  const all = figures(
    chosen.map(([, metrics]) => metrics),
    spans.length,
  );
  const filters = { Answered: { status: "answered" }, "Mean wait for a person": { waited: true } };
  const tile = ([name, value]) =>
    h("a.card", { href: link(filters[name])() }, h("small", name), h("b", value));
  return h(
    ".overview",
    h(".figures", Object.entries(all.summary).map(tile)),
    plots(all, link).map((each) => plot({ spans, ...each })),
    !agent && agentTable(chosen, spans.length, here),
  );
}

function plots({ labels, of, total }, link) {
  const ranked = (metric) => labels(metric).sort((a, b) => total(metric, b) - total(metric, a));
  const counted = (metric, label, name, tone, filters) => {
    const amounts = of(metric, label);
    return { name, tone, amounts, total: compact(sum(amounts)), link: link(filters) };
  };
  const mean = (metric, per, name, filters) => {
    const [amounts, runs] = [of(metric), of(per)];
    const means = amounts.map((amount, at) => (runs[at] ? amount / runs[at] : 0));
    return [{ name, tone: 0, amounts: means, link: link(filters) }];
  };
  const whole = { word: compact, ceiling: (most) => most && Math.max(2, roundedUp(most)) };
  const timed = {
    word: duration,
    ceiling(most) {
      const unit = [86_400, 3600, 60].find((least) => most >= least) ?? 1;
      return roundedUp(most / unit) * unit;
    },
  };
  const unpriced = total("unpriced") && `${count(total("unpriced"), "run")} with no known price`;
  return [
    {
      ...whole,
      title: "Runs by outcome",
      about: "Finished runs, by when they began",
      isWide: true,
      series: OUTCOMES.filter((status) => total("runs", status)).map((status) =>
        counted("runs", status, status, status, { status }),
      ),
    },
    {
      ...whole,
      title: "Stop reasons",
      none: "No run stopped early.",
      series: ranked("reasons").map((reason, at) =>
        counted("reasons", reason, reasonInWords(reason), at % TONES, { reason }),
      ),
    },
    {
      ...whole,
      title: "Failing tools",
      none: "No tool call failed.",
      series: ranked("tool_failures").map((tool, at) => ({
        ...counted("tool_failures", tool, tool, (at + 3) % TONES, { failed_tool: tool }),
        total: `${compact(total("tool_failures", tool))} of ${compact(total("tool_calls", tool))}`,
      })),
    },
    {
      title: "Cost",
      about: unpriced || "",
      word: dollars,
      none: unpriced ? "The model's price is unknown. Give it with --price." : "Nothing was spent.",
      series: [{ ...counted("cost_usd", "", "cost", 0), total: dollars(total("cost_usd")) }],
    },
    {
      ...whole,
      title: "Tokens",
      none: "No model was asked.",
      series: ["input", "output"].map((side, at) => counted("tokens", side, side, at)),
    },
    {
      ...timed,
      title: "Duration",
      about: "Without waits for people",
      none: "No run took any time.",
      series: mean("seconds", "runs", "mean of a run"),
    },
    {
      ...timed,
      title: "Waiting for people",
      about: count(total("waits"), "run"),
      none: "No finished run had to wait.",
      series: mean("waited", "waits", "mean wait", { waited: true }),
    },
  ];
}

function agentTable(agents, length, here) {
  const rows = agents.map(([name, metrics]) => [name, figures([metrics], length).summary]);
  const headings = ["Agent", ...Object.keys(rows[0][1])].map((name) => h("th", name));
  const row = ([agent, summary]) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("a", { href: here({ agent }) }, agent)),
      Object.values(summary).map((value) => h("td", value)),
    );
  return h(
    "section.card.wide",
    h("table", h("thead", h("tr", headings)), h("tbody", rows.map(row))),
  );
}
