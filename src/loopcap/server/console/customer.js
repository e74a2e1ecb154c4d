// An end user's chat: one conversation in view, and the others a step away.

import {
  adoptToken,
  currentToken,
  get,
  path,
  pause,
  poll,
  post,
  query,
  session,
} from "./parts/api.js";
import { Conversation } from "./parts/conversation.js";
import { badge, empty, h, iconButton, sync } from "./parts/dom.js";
import { liveList } from "./parts/list.js";
import { problemToast } from "./parts/problems.js";
import { inBrowser, inTab } from "./parts/storage.js";
import * as talk from "./parts/talk.js";
import { when } from "./parts/words.js";

const NAMES = { user: "You", agent: "Assistant" };
const TROUBLE = new Map([
  [0, "There is no connection. What you typed is kept."],
  [413, "That file is too large. Please send a smaller one."],
  [429, "That was a lot at once. Please wait a moment, and try again."],
]);
const toast = problemToast(({ status, message }) =>
  status === 400
    ? message
    : (TROUBLE.get(status) ?? "Sorry, something went wrong. Please try again."),
);
let visit = new AbortController();
let wasIn = false;

/** Begin again with whoever the token names. Nothing of the last visitor stays on the page. */
async function start() {
  const signal = leave();
  adoptToken();
  try {
    const me = await get("me");
    const wanted = new URLSearchParams(location.search).get("agent");
    const chat = me.chats.find(({ agent }) => agent === (wanted ?? agent));
    if (me.owner === null || !chat) return signal.aborted || closed();
    const [latest] = await get(`threads${query({ limit: 1, agent: chat.agent })}`);
    if (!signal.aborted) show(me, chat, latest?.thread_id, signal);
  } catch (error) {
    if (signal.aborted) return;
    if (!error.mayPass) return closed();
    say("The chat is not available", "Trying again…");
    pause(3).then(() => signal.aborted || start());
  }
}

/** Whom a token names. This only saves redrawing the page: the server checks the token. */
function holderOf(token) {
  try {
    const claims = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    const { sub, aud } = JSON.parse(atob(claims));
    return JSON.stringify([sub, aud]);
  } catch {
    return null;
  }
}

function leave() {
  visit.abort();
  visit = new AbortController();
  document.body.replaceChildren();
  return visit.signal;
}

const say = (title, words) => document.body.replaceChildren(h("main", empty("chat", title, words)));

function closed() {
  leave();
  if (wasIn) say("This chat has timed out", "Open it again from your account. Your text is kept.");
  else if (currentToken()) say("This link has expired", "Open the chat again from your account.");
  else say("Please sign in first", "Then open the chat from your account.");
}

function show(me, chat, latest, signal) {
  const who = JSON.stringify([me.owner, me.trial, chat.agent]);
  const state = h("p.soft", { role: "status" });
  const [news, body] = [h(".news", { "aria-live": "polite" }), h(".talk")];
  const header = h(
    "header",
    h("div", h("h1", chat.title, me.trial && badge("trial")), state),
    iconButton("chat", "Your conversations", () => open(listView)),
    iconButton("plus", "New conversation", () => open(chatView, "")),
  );
  const load = (limit, after) => get(`threads${query({ limit, after, agent: chat.agent })}`);
  const seen = (id) => `seen ${who} ${id}`;
  const isUnread = ({ thread_id, replied_at, updated_at }) =>
    Date.parse(replied_at) >= Date.parse(updated_at) &&
    inBrowser.get(seen(thread_id)) !== replied_at;
  let [view, current, recent] = [new AbortController(), null, []];

  function open(draw, threadId) {
    view.abort();
    view = new AbortController();
    current = null;
    draw(AbortSignal.any([signal, view.signal]), threadId);
    announce();
  }

  function announce() {
    const unread = recent.filter((thread) => isUnread(thread) && thread.thread_id !== current?.id);
    document.title = unread.length ? `(${unread.length}) ${chat.title}` : chat.title;
    sync(news, [current && unread[0]?.thread_id], (id) =>
      h(
        "button",
        { onclick: () => open(chatView, id) },
        "A person has replied in another conversation.",
        h("b", "Read it"),
      ),
    );
  }

  function listView(signal) {
    const row = (thread) =>
      h(
        "button.row",
        { onclick: () => open(chatView, thread.thread_id) },
        h("b.line", { dir: "auto" }, thread.title),
        h(".marks", isUnread(thread) && badge("new", "New reply"), when(thread.updated_at)),
      );
    const none = () => empty("chat", "No conversations yet", "");
    const cursor = (thread) => thread.thread_id;
    const list = liveList({ signal, tag: ".rows", page: 20, load, cursor, draw: row, none });
    state.textContent = "Your conversations";
    body.replaceChildren(h(".transcript", h(".column", list.element)));
  }

  function chatView(signal, threadId) {
    const conversation = (current = new Conversation(threadId || null, signal, draw));
    const log = talk.transcript();
    const draft = () => `${who} ${conversation.exists ? conversation.id : ""}`;
    const input = talk.composer({
      label: "Write a message",
      send,
      draft,
      stop: () => conversation.stop(),
    });

    async function send(text, files = []) {
      const [question] = conversation.runs.at(-1)?.questions ?? [];
      log.toEnd();
      if (!question || files.length) return conversation.send(text, { agent: chat.agent, files });
      await post(path`threads/${conversation.id}/decisions`, { answers: { [question.id]: text } });
      await conversation.refresh().catch(() => {}); // The answer is safe, and polling will show it.
    }

    function draw() {
      const { thread, outgoing, active, exists, runs } = conversation;
      if (conversation.isGone) return open(chatView, "");
      const [ticket, last] = [thread?.open_ticket, thread?.messages.at(-1)];
      const words = ticket ? "With a person on our team" : "Automated assistant";
      if (state.textContent !== words) state.textContent = words;
      inTab.set(`open ${who}`, exists ? conversation.id : " ");
      if (last?.role === "operator") inBrowser.set(seen(conversation.id), last.at);
      input.showStop(Boolean(outgoing || active) && !ticket);
      log.show(
        [
          !exists && !outgoing && "welcome",
          conversation.hasEarlier && "earlier",
          ...(thread?.messages ?? []),
          outgoing && { role: "user", text: outgoing },
          outgoing || active ? "working" : runs.at(-1)?.asks_customer && "confirm",
          !outgoing && !active && ticket && last.role === "user" && "sent",
        ],
        drawItem,
      );
    }

    function drawItem(item) {
      if (item === "working") return talk.working("One moment");
      if (item === "earlier") return talk.earlier(conversation);
      if (item === "confirm") return talk.yesOrNo(send);
      if (item === "sent") return h("small.sent", "Sent to our team. They will reply here.");
      if (item === "welcome") return empty("chat", "How can we help?", chat.greeting);
      return talk.message(item, NAMES);
    }

    input.takeFiles(chat.takes_files);
    body.replaceChildren(log.element, input.element);
    draw();
    if (window === top) input.focus();
  }

  wasIn = true;
  document.body.replaceChildren(h("main.customer", header, news, body), toast);
  open(chatView, (inTab.get(`open ${who}`) || latest)?.trim());
  poll(4, signal, async () => {
    // An application's cookie can come to name someone else while this page is open.
    if (!currentToken() && (await get("me")).owner !== me.owner) return start();
    recent = await load(20);
    announce();
  });
}

session.addEventListener("refused", closed);
// The site around this page renews the token by setting a new #token=, which may be another user's.
addEventListener("hashchange", () => {
  const before = holderOf(currentToken());
  if (!adoptToken()) return;
  const isRenewal =
    before && before === holderOf(currentToken()) && document.querySelector(".customer");
  if (!isRenewal) start();
});
talk.fitAboveKeyboard();
start();
