// What a run did: its budget, path, plan, trace and evidence.

import { badge, h, icon, iconButton, sync } from "./dom.js";
import { isInexact, json, jsonAt } from "./exact.js";
import { drawGraph } from "./graph.js";
import { pathTaken } from "./path.js";
import {
  callText,
  compact,
  count,
  dollars,
  fields,
  isActive,
  moment,
  parsed,
  plain,
  reasonInWords,
} from "./words.js";

const VERDICTS = {
  approve: "approved",
  reject: "rejected",
  answer: "answered",
  done: "confirmed",
  retry: "retried",
};
const UNUSED = { cycles: 0, tool_calls: 0, input_tokens: 0, output_tokens: 0, seconds: 0 };

export function inspector(close) {
  const title = h(".title");
  const sections = {};
  const section = (name, tag = "div") => {
    const list = h(`${tag}.${name.toLowerCase()}`);
    sections[name] = list;
    return h("section", { "aria-label": name }, h("h3", name), list);
  };
  const element = h(
    "aside.inspector",
    { "aria-label": "Run details", tabindex: -1 },
    h("header.bar", title, iconButton("close", "Close the details", close)),
    h(
      ".sections",
      [section("Budget"), section("Context"), section("Decisions", "ol"), section("Path")],
      [section("Plan", "ol"), section("Trace", "ol")],
      [section("Evidence"), section("Output"), section("Tools", "dl")],
    ),
  );

  /** Without a run, it describes the agent. A thread's agent may not be served here. */
  function show(agent, run, events = []) {
    const heading = run ? { status: run.status, reason: run.reason } : {};
    const path = agent && (run ? pathTaken(agent.graph, run, events) : []);
    sync(title, [heading], drawTitle);
    sync(sections.Budget, meters(run?.usage ?? UNUSED, (run ?? agent)?.budget), drawMeter);
    sync(sections.Path, [path && { path, isLive: run && isActive(run) }], (state) =>
      drawGraph(agent.graph, state.path, state.isLive),
    );
    sync(sections.Plan, run ? plan(run, events) : [], drawStep);
    sync(sections.Trace, run ? trace(run, events) : [], drawEntry);
    sync(sections.Evidence, run?.evidence ?? [], drawEvidence);
    sync(sections.Output, [run?.output != null && jsonAt(run, "output", 2)], (text) =>
      h("pre", text),
    );
    sync(sections.Context, [run && Object.keys(run.context).length > 0 && run.context], fields);
    sync(sections.Decisions, run ? decisions(run, events) : [], drawDecision);
    sync(sections.Tools, run ? [] : (agent?.tools ?? []), drawTool);
  }
  return { element, show };
}

function drawTitle({ status, reason }) {
  return h(
    "h2",
    status ? ["Run", badge(status), reason && h("span.soft", reasonInWords(reason))] : "Agent",
  );
}

function meters(usage, budget) {
  if (!budget) return [];
  const meter = (name, used, limit, word = compact) => {
    return { name, share: limit ? used / limit : 0, used: word(used), limit: limit && word(limit) };
  };
  return [
    meter("Cycles", usage.cycles, budget.cycles),
    meter("Tool calls", usage.tool_calls, budget.tool_calls),
    meter("Tokens", usage.input_tokens + usage.output_tokens, budget.tokens),
    meter("Seconds", usage.seconds, budget.seconds),
    (usage.cost_usd || budget.cost_usd) &&
      meter("Cost", usage.cost_usd ?? 0, budget.cost_usd, dollars),
  ];
}

function drawMeter({ name, share, used, limit }) {
  return h(
    "label.meter",
    h("span.soft", name),
    h("span", h("b", used), Boolean(limit) && h("span.soft", ` / ${limit}`)),
    h("progress", { value: share, "data-spent": share >= 1 }),
  );
}

/** Events may be ahead of the run's last fetch. */
function plan(run, events) {
  if (!isActive(run)) return run.plan ?? [];
  const steps = events.flatMap((event) => event.steps ?? event.step ?? []);
  return [...new Map(steps.map((step) => [step.number, step])).values()];
}

function drawStep({ number, text, status, result }) {
  const mark = { done: icon("check"), failed: icon("close") }[status] ?? number;
  return h(
    "li",
    { "data-status": status },
    h("span.mark", { role: "img", "aria-label": status }, mark),
    h("div", h("p", text), result && h("p.result", gist(result))),
  );
}

/** The call as the model asked for it is in the events, and as it ran, in the decision. */
function decisions(run, events) {
  const asked = (id) => events.find((event) => event.type === "tool_called" && event.id === id);
  return run.decisions.map((made) => ({ made, args: asked(made.id)?.args }));
}

function drawDecision({ made, args }) {
  const { by, verdict, tool, at, edit, question, said } = made;
  return h(
    "li",
    h(
      "p",
      h("b", by ?? "Someone"),
      ` ${edit ? "edited and " : ""}${VERDICTS[verdict]} `,
      h("code", tool),
    ),
    h("time", { datetime: at }, moment(at)),
    edit && [args && h("del", callText({ tool, args })), h("ins", callText({ tool, args: edit }))],
    question != null && h("p.soft", plain(made, "question")),
    said != null && said !== "" && h("blockquote.text", plain(made, "said")),
  );
}

/** A sub-agent's entries follow the call that it serves, one level in. */
function trace(run, events) {
  const entries = flatTrace(run, events);
  const byParent = Map.groupBy(events.keys(), (at) => events[at].parent ?? null);
  const under = (parent, depth) =>
    (byParent.get(parent) ?? []).flatMap((at) => {
      const inner = events[at].type === "tool_called" ? under(events[at].id, depth + 1) : [];
      return [entries[at] && { ...entries[at], depth }, ...inner];
    });
  return under(null, 0);
}

function flatTrace(run, events) {
  const evidence = new Map(run.evidence.map((call) => [call.id, call]));
  const ends = new Map(events.filter((e) => e.type === "tool_finished").map((e) => [e.id, e]));
  return events.map((event) => {
    switch (event.type) {
      case "model_called":
        return { kind: "model", text: `Cycle ${event.cycle}`, detail: event.model };
      case "node_started":
        return { kind: "node", text: event.node };
      case "thought":
      case "notice":
        return { kind: event.type, text: event.text };
      case "plan_made":
        return { kind: "note", text: `Planned ${count(event.steps.length, "step")}.` };
      case "tool_called": {
        const end = ends.get(event.id);
        const kind = end ? (end.ok ? "done" : "failed") : "open";
        // The evidence has the whole result, and the arguments that ran, which may have been edited.
        const ran = evidence.get(event.id);
        const call = { tool: event.tool, args: (ran ?? event).args };
        return { kind, call, result: end && gist(ran?.result ?? end.preview) };
      }
      default:
        return null;
    }
  });
}

function drawEntry({ kind, text, detail, call, result, depth }) {
  const words = call ? callText(call) : h("p", text, detail && h("span.soft", ` · ${detail}`));
  return h(
    "li",
    { "data-kind": kind, "aria-level": depth + 1, style: { marginLeft: `${4 + 20 * depth}px` } },
    words,
    result && h("p.result", result),
  );
}

function gist(result) {
  const data = parsed(result);
  return (data?.value == null ? result : plain(data, "value")).slice(0, 400);
}

function drawEvidence(call) {
  const data = parsed(call.result);
  const text = data && !isInexact(data) ? json(data, 2) : call.result;
  return h("details", h("summary", callText(call), !call.ok && badge("failed")), h("pre", text));
}

function drawTool({ name, description, read_only, approval }) {
  const kind = approval ? "approval" : !read_only && "action";
  return h("div", h("dt", h("code", name), kind && badge(kind)), h("dd.soft", description));
}
