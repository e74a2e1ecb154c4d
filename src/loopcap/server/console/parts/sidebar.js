// The console's navigation, with what waits for the operator and the recent threads.

import { currentToken, get, poll, query, report } from "./api.js";
import { h, icon, iconButton } from "./dom.js";
import { liveList } from "./list.js";
import { inBrowser } from "./storage.js";
import { compact, threadLink, when } from "./words.js";

export function sidebar({ agents, me }, signal, signOut) {
  const badges = { inbox: h("span.count"), tickets: h("span.count") };
  const link = (page, name, label) =>
    h("a", { href: `#/${page}` }, icon(name), label, badges[page]);
  const recent = liveList({
    signal,
    tag: "ul.threads",
    page: 20,
    load: (limit, after) => get(`threads${query({ limit, after })}`),
    cursor: (thread) => thread.thread_id,
    draw: drawThread,
    none: () => h("p.soft", "No threads yet"),
    shown: markCurrent,
  });
  const name = h("input", {
    "aria-label": "Your name",
    placeholder: "Your name",
    title: "It is recorded with your decisions, and customers see it on your replies.",
    maxlength: 200,
    value: inBrowser.get("name"),
    oninput: () => inBrowser.set("name", name.value),
  });
  const element = h(
    "nav.sidebar",
    { "aria-label": "Console" },
    h("header.bar", h("img", { src: "console/icon.svg", alt: "" }), h("b", "loopcap")),
    h(
      ".links",
      [link("overview", "chart", "Overview"), link("inbox", "inbox", "Inbox")],
      [link("tickets", "person", "Tickets"), link("threads", "search", "Threads")],
      agents.some((agent) => agent.has_tests) && link("tests", "grid", "Tests"),
      link("new", "plus", "New chat"),
    ),
    h("h2", "Recent"),
    h(".scroller", recent.element),
    h(
      "footer",
      me.name ? h("b.line", me.name) : name,
      currentToken() && iconButton("leave", "Sign out", signOut),
    ),
  );
  const side = { element, markCurrent, counts: null };

  function markCurrent() {
    const here = location.hash.split("?")[0];
    for (const anchor of element.querySelectorAll("a")) {
      const isHere =
        here === anchor.hash || (anchor.hash !== "#/threads" && here.startsWith(`${anchor.hash}/`));
      anchor.ariaCurrent = isHere ? "page" : null;
    }
  }

  async function count() {
    side.counts = await get("counts");
    for (const [page, badge] of Object.entries(badges)) {
      badge.textContent = side.counts[page] ? compact(side.counts[page]) : "";
    }
    badges.tickets.classList.toggle("urgent", side.counts.unanswered > 0);
    badges.tickets.title = `${side.counts.unanswered} with new messages`;
  }

  side.refresh = () => Promise.all([count().catch(report), recent.refresh()]);
  poll(3, signal, count);
  return side;
}

function drawThread({ thread_id, agent, owner, trial, status, trouble, title, updated_at }) {
  const state = status === "answered" ? trouble && `earlier ${trouble}` : status;
  const about = [agent, trial ? "trial" : owner, state].filter(Boolean).join(" · ");
  const dot = h("i.dot", { "data-status": status === "answered" ? (trouble ?? status) : status });
  return h(
    "li",
    h(
      "a",
      { href: threadLink(thread_id) },
      h("span.line", { dir: "auto" }, title),
      h("small", dot, h("span.line", about), when(updated_at)),
    ),
  );
}
