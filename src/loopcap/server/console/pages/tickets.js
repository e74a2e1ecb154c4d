// Hand-offs: the list, and one ticket with its conversation and the reply.

import { get, path, poll, post } from "../parts/api.js";
import { badge, empty, h, sync } from "../parts/dom.js";
import { action } from "../parts/problems.js";
import { composer, message, transcript } from "../parts/talk.js";
import { threadLink, when } from "../parts/words.js";

export const ticketsPage = (app, id) => (id ? ticketPage(app, id) : listPage(app));

function listPage(app) {
  const list = h(".tickets");
  const choices = { open: "Open", handed_back: "Handed back", closed: "Closed", all: "All" };
  const options = Object.entries(choices).map(([value, label]) => h("option", { value }, label));
  const filter = h("select", { "aria-label": "Status", onchange: action(refresh) }, options);

  async function refresh() {
    const tickets = await get(`tickets?status=${filter.value}`);
    sync(list, tickets.length ? tickets : ["none"], drawRow);
  }

  poll(3, app.signal, refresh);
  return h(".page", app.bar("Tickets", h("span.line"), filter), h(".scroller", list));
}

function drawRow(ticket) {
  if (ticket === "none") {
    return empty(
      "person",
      "No tickets",
      "When an agent hands a thread to a person, it appears here.",
    );
  }
  const { id, customer_id, reason, request, summary, status, created_at } = ticket;
  const about = [id, customer_id && `customer ${customer_id}`, reason].filter(Boolean).join(" · ");
  return h(
    "a",
    { href: `#/tickets/${encodeURIComponent(id)}` },
    h("div", h("b.line", String(request ?? summary)), h("small.line", about)),
    badge(status),
    when(created_at),
  );
}

/** Code writes a summary as "Heading: words" and "- item" lines. Any other line stays as it is. */
function summaryLine(line) {
  if (line.startsWith("- ")) return h("p.item", line.slice(2));
  const [, heading, rest] = line.match(/^(\w+(?: \w+)?):(?: |$)(.*)/) ?? [];
  return heading ? [h("h3", heading), h("p", rest)] : h("p", line);
}

function ticketPage(app, id) {
  const [log, bar, side] = [transcript(), h(".top"), h("aside.ticket")];
  const author = h("input", { value: localStorage.getItem("loopcap author") ?? "Support" });
  const change = async (verb, body) => {
    await post(`${path`tickets/${id}`}/${verb}`, body);
    app.side.refresh();
    await refresh().catch(() => {}); // It is done, and polling will show it.
  };
  const send = (text) => {
    localStorage.setItem("loopcap author", author.value);
    return change("replies", { text, author: author.value.trim() || "Support" });
  };
  const input = composer({ label: "Reply to the customer", send });

  async function refresh() {
    const { status, summary, thread_id } = await get(path`tickets/${id}`);
    sync(bar, [status], (state) => app.bar(id, badge(state)));
    sync(side, [{ status, summary, thread_id }], drawSummary);
    // A compiled graph files a ticket, but stores no thread.
    const thread = await get(path`threads/${thread_id}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    const names = { user: thread?.customer_id ?? "User", agent: thread?.agent };
    log.show(thread?.messages ?? [], (said) => message(said, names));
  }

  function drawSummary({ status, summary, thread_id }) {
    const release = (verb) => action(() => change(verb).then(input.focus));
    return h(
      "div",
      h(
        ".actions",
        status === "open" && h("button.primary", { onclick: release("hand-back") }, "Hand back"),
        status !== "closed" && h("button", { onclick: release("close") }, "Close"),
        h("a.button", { href: threadLink(thread_id) }, "See the runs"),
      ),
      h(
        "details",
        { open: matchMedia("(min-width: 1100px)").matches },
        h("summary", "Summary"),
        summary.split("\n").map(summaryLine),
        h("label", "Reply as", author),
      ),
    );
  }

  sync(bar, ["loading"], () => app.bar(id));
  poll(2, app.signal, refresh);
  return h(".page", bar, h(".ticket-page", h(".talk.desk", log.element, input.element), side));
}
