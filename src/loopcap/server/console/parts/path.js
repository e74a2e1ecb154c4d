// The nodes that a run went through. A user's own graph names them in its events. In ours, each
// kind of event comes from one node.

import { isActive } from "./words.js";

export const START = "__start__";
export const END = "__end__";

/** The nodes in order, or null if the run did not go by this graph. */
export function pathTaken(edges, run, all) {
  const events = all.filter((event) => !event.parent); // A sub-agent has a graph of its own.
  const nodes = new Set(edges.map((edge) => edge.target));
  if (events.some((event) => event.type === "node_started")) return named(run, events);
  const isOurs = nodes.has("agent") || nodes.has("verify");
  if (!isOurs) return [];
  const walk = nodes.has("verify") ? planned : run.plan ? null : looped;
  if (!walk) return null;
  const path = [START];
  const go = (node) => path.at(-1) === node || path.push(node);
  if (events.length || run.status === "running") walk(go, path, run, events, nodes);
  const reachedEnd = !isActive(run) && run.status !== "cancelled" && path.length > 1;
  return reachedEnd ? [...path, END] : path;
}

function named(run, events) {
  const path = [START];
  let goesOn = false; // after a pause, at which the node that was waiting starts again
  for (const { type, node } of events) {
    if (type === "node_started" && !(goesOn && node === path.at(-1))) path.push(node);
    if (type === "run_started" || type === "node_started") goesOn = type === "run_started";
  }
  return run.status === "answered" ? [...path, END] : path;
}

function looped(go, path, run, events, nodes) {
  // At a limit, the last calls are closed without reaching the tools.
  const atLimit = run.reason === "cycles" || run.reason === "tool_calls";
  const ran = new Set(run.evidence.map((call) => call.id));
  const open = new Set();
  go("agent");
  for (const event of events) {
    if (event.type === "tool_called" && (!atLimit || ran.has(event.id))) open.add(event.id);
    if (event.type === "tool_finished") open.delete(event.id);
    go(open.size ? "tools" : "agent");
  }
  if (!isActive(run) && run.status !== "cancelled") go("agent");
  if (run.status === "escalated" && nodes.has("escalate")) go("escalate");
}

function planned(go, path, run, events) {
  let left = null;
  let failed = false;
  const afterVerify = () =>
    path.at(-1) === "verify" && go(failed ? "replan" : left ? "execute" : "answer");
  go("plan");
  for (const event of events) {
    if (event.type === "step_finished") {
      go("verify");
      left -= 1;
      failed ||= event.step.status === "failed";
      continue;
    }
    afterVerify();
    if (event.type === "plan_made") {
      left = event.steps.filter((step) => step.status === "todo").length;
      failed = false;
      go("execute");
    }
  }
  afterVerify();
}
