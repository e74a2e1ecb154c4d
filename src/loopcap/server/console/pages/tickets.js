// Hand-offs: the list, and one ticket with its conversation and the reply.

import { get, path, poll, post, query } from "../parts/api.js";
import { Conversation } from "../parts/conversation.js";
import { badge, empty, h, select, sync } from "../parts/dom.js";
import { liveList } from "../parts/list.js";
import { action, confirmed } from "../parts/problems.js";
import { inBrowser } from "../parts/storage.js";
import { composer, earlier, message, transcript } from "../parts/talk.js";
import { count, reasonInWords, threadLink, when } from "../parts/words.js";

const CHOICES = { open: "Open", handed_back: "Handed back", closed: "Closed", all: "All" };

export const ticketsPage = (app, id) => (id ? ticketPage(app, id) : listPage(app));

function listPage(app) {
  const filter = select("Status", Object.entries(CHOICES), "open", () => list.restart());
  const list = liveList({
    signal: app.signal,
    tag: ".rows.tickets",
    load: (limit, after) => get(`tickets${query({ status: filter.value, limit, after })}`),
    cursor: (ticket) => ticket.id,
    draw: drawRow,
    ending: (shown, hasMore) => (hasMore ? `The latest ${shown}` : count(shown, "ticket")),
    none: () => empty("person", "No tickets", "A thread that an agent hands over appears here."),
  });
  const body = h(".scroller", h(".column", list.element));
  return h(".page", app.bar("Tickets", h("span.line"), filter), body);
}

function drawRow(ticket) {
  const { id, customer_id, reason, request, summary, status, unanswered, last_message } = ticket;
  const about = [
    customer_id,
    unanswered ? `“${last_message}”` : reason && reasonInWords(String(reason)),
    id,
  ];
  return h(
    "a.row",
    { href: `#/tickets/${encodeURIComponent(id)}` },
    h(
      "div",
      h("b.line", { dir: "auto" }, String(request ?? summary.split("\n")[0])),
      h("small.line", about.filter(Boolean).join(" · ")),
    ),
    h(
      ".marks",
      unanswered > 0 && badge("new", count(unanswered, "new message")),
      ticket.trial && badge("trial"),
      badge(status),
      when(ticket.created_at),
    ),
  );
}

/** Code writes a summary as "Heading: words" and "- item" lines. Any other line stays as it is. */
function summaryLine(line) {
  if (line.startsWith("- ")) return h("p.item", line.slice(2));
  const [, heading, rest] = line.match(/^(\w+(?: \w+)?):(?: |$)(.*)/) ?? [];
  return heading ? [h("h3", heading), h("p", rest)] : h("p", line);
}

function ticketPage(app, id) {
  const [log, bar, actions, about] = [transcript(), h(".top"), h("div"), h("div")];
  const change = async (verb, body) => {
    await post(`${path`tickets/${id}`}/${verb}`, body);
    app.side.refresh();
    await Promise.allSettled([refresh(), conversation?.refresh()]); // It is done either way.
  };
  const send = (text) => {
    log.toEnd();
    return change("replies", { text, author: inBrowser.get("name").trim() || null });
  };
  const input = composer({ label: "Reply to the customer", send, draft: () => `ticket ${id}` });
  const sign = () =>
    input.relabel(`Reply as ${app.me.name ?? (inBrowser.get("name").trim() || "Support")}`);
  input.element.addEventListener("focusin", sign);
  sign();
  let conversation;

  async function refresh() {
    const { status, summary, thread_id } = await get(path`tickets/${id}`);
    sync(bar, [status], (state) => app.bar(id, badge(state)));
    sync(actions, [{ status, thread_id }], drawActions);
    sync(about, [summary], drawSummary);
    conversation ??= new Conversation(thread_id, app.signal, drawMessages);
  }

  function drawMessages() {
    const { thread, hasEarlier } = conversation; // A compiled graph's ticket has no messages.
    const names = { user: thread?.owner ?? "User", agent: thread?.agent };
    log.show([hasEarlier && "earlier", ...(thread?.messages ?? [])], (said) =>
      said === "earlier" ? earlier(conversation) : message(said, names),
    );
  }

  async function close() {
    const words = "The agent answers this thread again. You can reopen the ticket later.";
    if (await confirmed("Close this ticket?", words, "Close ticket")) await change("close");
  }

  function drawActions({ status, thread_id }) {
    const button = (label, work, title) => h("button", { onclick: action(work), title }, label);
    const handBack = "Let the agent answer again, and keep the ticket unsolved";
    return h(
      ".actions.even",
      status === "open"
        ? button("Hand back", () => change("hand-back"), handBack)
        : button("Reopen", () => change("reopen")),
      Object.assign(button("Close", close), { disabled: status === "closed" }),
      h("a.button", { href: threadLink(thread_id) }, "See the runs"),
    );
  }

  function drawSummary(summary) {
    const open = matchMedia("(min-width: 1100px)").matches;
    return h("details", { open }, h("summary", "Summary"), summary.split("\n").map(summaryLine));
  }

  sync(bar, ["loading"], () => app.bar(id));
  poll(3, app.signal, refresh);
  const talk = h(".talk.desk", log.element, input.element);
  return h(".page", bar, h(".ticket-page", talk, h("aside.ticket", actions, about)));
}
