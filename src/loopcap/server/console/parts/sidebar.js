// The console's navigation, with what waits for the operator and the recent threads.

import { get, poll, report } from "./api.js";
import { h, icon, iconButton, sync } from "./dom.js";
import { action } from "./problems.js";
import { threadLink, when } from "./words.js";

const PAGE = 50;
const MOST = 500;

export function sidebar(agents, signal, signOut) {
  const counts = { inbox: h("span.count"), tickets: h("span.count") };
  const link = (page, name, label) =>
    h("a", { href: `#/${page}` }, icon(name), label, counts[page]);
  const threads = h("ul.threads");
  let limit = PAGE;
  const showMore = action(() => ((limit += PAGE), refresh()));
  const more = h("button.quiet", { hidden: true, onclick: showMore }, "Older threads");
  const element = h(
    "nav.sidebar",
    { "aria-label": "Console" },
    h(
      "header.bar",
      h("img", { src: "console/icon.svg", alt: "" }),
      h("b", "loopcap"),
      iconButton("leave", "Sign out", signOut),
    ),
    h(
      ".links",
      [link("new", "plus", "New chat"), link("inbox", "inbox", "Inbox")],
      link("tickets", "person", "Tickets"),
      agents.some((agent) => agent.has_tests) && link("tests", "grid", "Tests"),
    ),
    h("h2", "Threads"),
    h(".scroller", threads, more),
  );

  function markCurrent() {
    for (const anchor of element.querySelectorAll("a")) {
      const isHere = `${location.hash || "#/new"}/`.startsWith(`${anchor.hash}/`);
      anchor.ariaCurrent = isHere ? "page" : null;
    }
  }

  async function refresh() {
    const routes = [`threads?limit=${limit}`, "inbox", "tickets"];
    const [recent, inbox, tickets] = await Promise.all(routes.map(get));
    counts.inbox.textContent = inbox.flatMap((run) => run.pending).length || "";
    counts.tickets.textContent = tickets.length || "";
    more.hidden = recent.length < limit || limit === MOST;
    sync(threads, recent, drawThread);
    markCurrent();
  }

  poll(3, signal, refresh);
  return { element, markCurrent, refresh: () => refresh().catch(report) };
}

function drawThread({ thread_id, agent, customer_id, status, input, updated_at }) {
  const about = [agent, customer_id, status !== "answered" && status].filter(Boolean).join(" · ");
  return h(
    "li",
    h(
      "a",
      { href: threadLink(thread_id) },
      h("span.line", { dir: "auto" }, input),
      h("small", h("i.dot", { "data-status": status }), h("span.line", about), when(updated_at)),
    ),
  );
}
