// Everything that waits for the operator, the oldest first. What is decided keeps its place.

import { get, query } from "../parts/api.js";
import { decisionCard, pendingCalls } from "../parts/decisions.js";
import { badge, empty, h } from "../parts/dom.js";
import { liveList } from "../parts/list.js";
import { count, fields, threadLink, when } from "../parts/words.js";

export function inboxPage(app) {
  const state = h("span.soft.line", { role: "status" });
  const clear = h("button", { onclick: () => list.restart() }, "Clear decided");
  let total = 0;
  const list = liveList({
    signal: app.signal,
    tag: ".inbox",
    holds: true,
    seconds: 2,
    async load(limit, after) {
      const asked = [`inbox${query({ limit, after, first: "oldest" })}`, "counts"];
      const [runs, counts] = await Promise.all(asked.map(get));
      total = counts.inbox;
      return runs;
    },
    cursor: (run) => run.run_id,
    expand({ run_id, thread_id, agent, owner, trial, input, context, created_at, ...run }) {
      const about = { run_id, thread_id, agent, owner, trial, input, context, created_at };
      return pendingCalls(run).map((call) => ({ key: call.key, ...about, call }));
    },
    draw,
    ending: (shown, hasMore) => hasMore && `The oldest ${shown} of ${total.toLocaleString("en")}`,
    none: () =>
      empty(
        "inbox",
        "Nothing waits for you",
        "Approvals, questions and actions in doubt come here.",
      ),
    shown() {
      const words = total ? `${count(total, "call")} waiting` : "Nothing waiting";
      if (state.textContent !== words) state.textContent = words;
      clear.hidden = !list.element.querySelector("[data-gone]");
    },
  });
  clear.hidden = true;

  function draw({ run_id, thread_id, agent, owner, trial, input, context, created_at, call }) {
    const decided = () => Promise.all([list.refresh(), app.side.refresh()]);
    return h(
      "article",
      h(
        "header",
        h("a.line", { href: threadLink(thread_id, run_id), dir: "auto" }, input.slice(0, 300)),
        trial && badge("trial"),
        h("small", [agent, owner].filter(Boolean).join(" · ")),
        when(created_at),
      ),
      Object.keys(context).length > 0 && h(".context", h("small.soft", "Context"), fields(context)),
      decisionCard(thread_id, call, decided),
    );
  }

  return h(".page", app.bar("Inbox", state, clear), h(".scroller", h(".column", list.element)));
}
