// What can be done with a whole thread: keep it as a test, try it as its owner, or erase it.

import { download, erase, path, post } from "../parts/api.js";
import { h, icon } from "../parts/dom.js";
import { action, confirmed } from "../parts/problems.js";
import { searchLink } from "../parts/words.js";

const FOR_GOOD = "What is running is stopped. This cannot be undone.";

export function threadMenu(app, { id, owner, agent }) {
  const item = (label, work, kind = "") =>
    h(`button${kind}`, { onclick: action(() => (menu.hidePopover(), work())) }, label);
  const eraseIf = (title, words, route) => async () => {
    if (!(await confirmed(title, `${words} ${FOR_GOOD}`, "Erase"))) return;
    await erase(route);
    location.hash = "#/threads";
    await app.side.refresh();
  };
  const itsOwn = "Its messages, files, traces and tickets are deleted.";
  const allOfIt = "All their threads are deleted, with any orders that were imported for them.";
  const menu = h(
    ".popup",
    { popover: "", id: "thread-menu" },
    item("Download as a replay test", () => download(path`threads/${id}/replay`)),
    agent && item("Download as an eval case", () => download(path`threads/${id}/case`)),
    owner && h("a.button", { href: searchLink({ owner }) }, "This owner's threads"),
    owner && agent?.has_customers && item("Try the chat as this owner", () => tryAs(owner, agent)),
    item("Stop what runs or waits", () => post(path`threads/${id}/cancel`)),
    item("Erase this thread", eraseIf("Erase this thread?", itsOwn, path`threads/${id}`), ".bad"),
    owner &&
      item("Erase this owner", eraseIf(`Erase ${owner}?`, allOfIt, path`owners/${owner}`), ".bad"),
  );
  const about = { popovertarget: menu.id, "aria-label": "More", title: "More" };
  return [h("button.quiet", about, icon("more")), menu];
}

async function tryAs(owner, agent) {
  const { token } = await post("customer-tokens", { owner, trial: true, expires_in: 3600 });
  open(`${path`chat?agent=${agent.name}`}#token=${token}`, "_blank", "noopener");
}
