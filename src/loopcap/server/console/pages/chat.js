// A chat with any agent, beside the details of one of its runs.

import { path, report } from "../parts/api.js";
import { Conversation } from "../parts/conversation.js";
import { decisionCard, pendingCalls } from "../parts/decisions.js";
import { badge, empty, h, iconButton, sync } from "../parts/dom.js";
import { inspector } from "../parts/inspector.js";
import { composer, earlier, message, transcript, working, yesOrNo } from "../parts/talk.js";
import { count, isActive, threadLink } from "../parts/words.js";
import { threadMenu } from "./thread-menu.js";
import { welcome } from "./welcome.js";

export function chatPage(app, { agent: wanted, owner, threadId, runId: asked }) {
  const named = (name) => app.agents.find((agent) => agent.name === name);
  const chosen = named(wanted) ?? app.agents[0];
  const conversation = new Conversation(threadId, app.signal, drawSoon);
  const start = welcome(app.agents, chosen, send, owner);
  const [log, bar] = [transcript(), h(".top")];
  const draft = () => (conversation.exists ? `thread ${conversation.id}` : "new");
  const input = composer({
    label: "Write a message",
    send,
    draft,
    stop: () => conversation.stop(),
  });
  const details = inspector(() => showDetails(false));
  const note = h("div");
  const page = h(".chat", h(".talk", bar, log.element, note, input.element), details.element);
  let [selected, sought] = [asked, asked];
  let frame, lastState, isSeeking;

  async function send(text, files = []) {
    selected = null;
    const isNew = !conversation.exists;
    log.toEnd();
    await conversation.send(text, { ...(isNew && start.sender()), files });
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
    const { owner, trial, open_ticket: ticket } = thread ?? {};
    const about = { title, model: agent?.model, owner, trial, ticket, id: thread?.thread_id };
    sync(bar, [about], drawBar);
    const opening = exists ? conversation.hasEarlier && "earlier" : !outgoing && "welcome";
    // An operator must not speak in an owner's name where the owner would read it.
    const isTheirs = Boolean(owner && !trial);
    const said = items(conversation).filter((item) => !(isTheirs && item === "confirm"));
    log.show([conversation.isGone && "gone", opening, ...said], drawItem);
    const bars = isTheirs ? "theirs" : thread && !runs.at(-1)?.is_served && "unserved";
    sync(note, [bars], () => drawNote(isTheirs, owner, agent));
    input.element.hidden = Boolean(bars) || conversation.isGone || (Boolean(threadId) && !thread);
    input.takeFiles(agent?.takes_files);
    if (sought && thread) seek();
    for (const button of log.element.querySelectorAll("[data-run]")) {
      button.ariaCurrent = runs.length > 1 && button.dataset.run === shown.run_id ? "true" : null;
    }
    if (owner) input.relabel(`Write as ${owner}, in this trial`);
    input.showStop(Boolean(outgoing || active));
    details.show(agent, shown, shown && conversation.trace(shown).events);
    const state = runs.map((run) => run.status).join();
    if (state !== lastState) app.side.refresh();
    lastState = state;
  }

  /** Scroll to the run that a link named, which may be on an earlier page. */
  function seek() {
    const found = log.element.querySelector(`[data-run="${CSS.escape(sought)}"]`);
    if (found && sought !== conversation.runs.at(-1).run_id) log.reveal(found);
    if (found || !conversation.hasEarlier) sought = null;
    else if (!isSeeking) {
      isSeeking = true;
      conversation.showEarlier().then(() => (isSeeking = false), report);
    }
  }

  function drawBar({ title, model, owner, trial, ticket, id }) {
    const open = iconButton("panel", "Run details", () => showDetails(true));
    open.classList.add("open-details");
    return app.bar(
      title,
      trial && badge("trial"),
      h("span.soft.line", [owner, model].filter(Boolean).join(" · ")),
      ticket && h("a.button", { href: path`#/tickets/${ticket}` }, "Open ticket"),
      id && threadMenu(app, { id, owner, agent: named(title) }),
      open,
    );
  }

  function drawNote(isTheirs, owner, agent) {
    if (!isTheirs) return h("p.notice", "This server does not have the agent of this thread.");
    const trial = agent?.has_customers && path`#/new/${agent.name}?owner=${owner}`;
    const link = trial && h("a", { href: trial }, "Start a trial as them");
    return h("p.notice", `This is ${owner}'s own conversation. `, link);
  }

  function drawItem(item) {
    if (item === "welcome") return start.element;
    if (item === "gone") return empty("search", "No such thread", "It may have been erased.");
    if (item === "earlier") return earlier(conversation);
    if (item === "confirm") return yesOrNo(send);
    if (item.working) return working(item.working, item.draft);
    if (item.call) return decisionCard(conversation.id, item.call, afterDecision);
    const names = {
      user: conversation.thread?.owner ?? "You",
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
    // What the runtime writes quotes calls and results, which must be read as they are.
    const isPlain = status !== "answered" && !run.asks_customer;
    Object.assign(lastOf.get(run.run_id), { isPlain, ending: { status, unverified, summary } });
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
