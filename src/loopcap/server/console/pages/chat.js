// A chat with any agent, beside the details of one of its runs.

import { post, report } from "../parts/api.js";
import { Conversation } from "../parts/conversation.js";
import { decisionCard, pendingCalls } from "../parts/decisions.js";
import { badge, h, iconButton, sync } from "../parts/dom.js";
import { inspector } from "../parts/inspector.js";
import { composer, earlier, message, transcript, working, yesOrNo } from "../parts/talk.js";
import { count, isActive, threadLink } from "../parts/words.js";
import { welcome } from "./welcome.js";

export function chatPage(app, { agent: wanted, threadId }) {
  const named = (name) => app.agents.find((agent) => agent.name === name);
  const chosen = named(wanted) ?? app.agents[0];
  const conversation = new Conversation(threadId, app.signal, drawSoon);
  const start = welcome(app.agents, chosen, send);
  const [log, bar] = [transcript(), h(".top")];
  const input = composer({ label: "Write a message", send, stop: () => conversation.stop() });
  const details = inspector(() => showDetails(false));
  const page = h(".chat", h(".talk", bar, log.element, input.element), details.element);
  let selected, frame, lastState;

  async function send(text) {
    selected = null;
    const isNew = !conversation.exists;
    await conversation.send(text, isNew ? { agent: chosen.name, context: start.context() } : {});
    if (app.signal.aborted) return;
    if (isNew) history.replaceState(null, "", threadLink(conversation.id));
    if (document.activeElement === document.body) input.focus();
  }

  function showDetails(open, runId = selected) {
    selected = runId;
    page.classList.toggle("details-open", open);
    draw();
    if (open) details.element.focus();
    else input.focus();
  }

  function drawSoon() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function draw() {
    const { thread, runs, active, outgoing, exists } = conversation;
    const agent = exists ? named(thread?.agent ?? (threadId ? null : chosen.name)) : chosen;
    const shown = runs.find((run) => run.run_id === selected) ?? active ?? runs.at(-1);
    const title = thread?.agent ?? (exists ? "Thread" : "New chat");
    const about = { title, model: agent?.model, customer: thread?.customer_id };
    sync(bar, [{ ...about, ticket: thread?.open_ticket }], drawBar);
    const opening = exists ? conversation.hasEarlier && "earlier" : !outgoing && "welcome";
    log.show([opening, ...items(conversation)], drawItem);
    for (const button of log.element.querySelectorAll("[data-run]")) {
      button.ariaCurrent = runs.length > 1 && button.dataset.run === shown.run_id ? "true" : null;
    }
    if (about.customer) input.relabel(`Write as customer ${about.customer}`);
    input.showStop(Boolean(outgoing || active));
    details.show(agent, shown, shown && conversation.trace(shown).events);
    const state = runs.map((run) => run.status).join();
    if (state !== lastState) app.side.refresh();
    lastState = state;
  }

  function drawBar({ title, model, customer, ticket }) {
    const open = iconButton("panel", "Run details", () => showDetails(true));
    open.classList.add("open-details");
    return app.bar(
      title,
      h("span.soft.line", [customer && `customer ${customer}`, model].filter(Boolean).join(" · ")),
      ticket && h("a.button", { href: `#/tickets/${encodeURIComponent(ticket)}` }, "Open ticket"),
      customer &&
        !ticket &&
        h("button.wide-only", { onclick: () => openAs(customer) }, "Customer's view"),
      open,
    );
  }

  function drawItem(item) {
    if (item === "welcome") return start.element;
    if (item === "earlier") return earlier(conversation);
    if (item === "confirm") return yesOrNo(send);
    if (item.working) return working(item.working, item.draft);
    if (item.call) return decisionCard(conversation.id, item.call, afterDecision);
    const names = {
      user: conversation.thread?.customer_id ?? "You",
      agent: conversation.thread?.agent,
    };
    return message(item, names, item.ending && drawEnding(item.run_id, item.ending));
  }

  function drawEnding(runId, { status, unverified, summary }) {
    const open = {
      onclick: () => showDetails(true, runId),
      title: "Show this run's details",
      "data-run": runId,
    };
    return [
      unverified.length > 0 && h("p.unverified", `No source backs: ${unverified.join(", ")}`),
      h("footer", status !== "answered" && badge(status), h("button.quiet", open, summary)),
    ];
  }

  async function afterDecision() {
    input.focus();
    await conversation.refresh();
  }

  details.element.addEventListener("keydown", ({ key }) => key === "Escape" && showDetails(false));
  draw();
  return page;
}

/** The messages, with each run's ending under its last one, and then what is in progress. */
function items(conversation) {
  const { thread, runs, active, outgoing } = conversation;
  const messages = (thread?.messages ?? []).map((said) => ({ ...said }));
  const lastOf = new Map(messages.map((said) => [said.run_id, said]));
  for (const run of runs.filter((run) => !isActive(run))) {
    const { status, unverified, usage } = run;
    const spent = [count(usage.cycles, "cycle"), count(usage.tool_calls, "tool call")];
    const summary = [...spent, `${usage.seconds.toFixed(1)} s`].join(" · ");
    lastOf.get(run.run_id).ending = { status, unverified, summary };
  }
  const waiting = runs.find((run) => run.pending.length);
  const decisions = waiting?.asks_customer
    ? ["confirm"]
    : waiting && pendingCalls(waiting).map((call) => ({ call }));
  if (outgoing) return [...messages, { role: "user", text: outgoing }, { working: "Sending" }];
  if (!active) return [...messages, ...(decisions ?? [])];
  const { events, draft } = conversation.trace(active);
  const last = events.at(-1);
  const doing = last?.type === "tool_called" ? `Running ${last.tool}` : "Thinking";
  return [...messages, { working: active.status === "queued" ? "Queued" : doing, draft }];
}

async function openAs(customer_id) {
  try {
    const { token } = await post("customer-tokens", { customer_id });
    open(`chat#token=${token}`, "_blank", "noopener");
  } catch (error) {
    report(error);
  }
}
