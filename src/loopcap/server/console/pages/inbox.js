// Everything that waits for the operator's decision.

import { get, poll } from "../parts/api.js";
import { decisionCard, pendingCalls } from "../parts/decisions.js";
import { empty, h, sync } from "../parts/dom.js";
import { threadLink, when } from "../parts/words.js";

export function inboxPage(app) {
  const list = h(".inbox", { tabindex: -1 });

  async function refresh() {
    const items = (await get("inbox")).flatMap((run) => {
      const { thread_id, agent, input, created_at } = run;
      return pendingCalls(run).map((call) => ({ thread_id, agent, input, created_at, call }));
    });
    sync(list, items.length ? items : ["none"], draw);
  }

  async function decided() {
    list.focus();
    await Promise.all([refresh(), app.side.refresh()]);
  }

  function draw(item) {
    if (item === "none") {
      return empty("inbox", "Nothing waits for you", "Approvals and actions in doubt appear here.");
    }
    const link = h("a.line", { href: threadLink(item.thread_id) }, item.input);
    return h(
      "article",
      h("header", h("b", item.agent), link, when(item.created_at)),
      decisionCard(item.thread_id, item.call, decided),
    );
  }

  poll(2, app.signal, refresh);
  return h(".page", app.bar("Inbox"), h(".scroller", list));
}
