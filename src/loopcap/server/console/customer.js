// The customer's chat. It opens their latest thread, so that a reply from a person is not missed.

import { adoptToken, get, hasToken, pause, session } from "./parts/api.js";
import { Conversation } from "./parts/conversation.js";
import { empty, h, iconButton } from "./parts/dom.js";
import { problemToast } from "./parts/problems.js";
import { composer, earlier, message, transcript, working, yesOrNo } from "./parts/talk.js";

const NAMES = { user: "You", agent: "Assistant" };
const toast = problemToast();
const log = transcript();
const state = h("p.soft", { role: "status" });
const startAgain = iconButton("plus", "New conversation", () => open());
const send = (text) => conversation.send(text);
const input = composer({ label: "Write a message", send, stop: () => conversation.stop() });
const header = h("header", h("div", h("h1", "Support"), state), startAgain);
const page = h("main.customer", header, log.element, input.element);
let current = new AbortController();
let conversation;

async function start() {
  adoptToken();
  if (!hasToken()) return signedOut();
  try {
    const [latest] = await get("threads?limit=1");
    document.body.replaceChildren(page, toast);
    open(latest?.thread_id);
  } catch (error) {
    if (!error.mayPass) return signedOut();
    document.body.replaceChildren(empty("chat", "Support is not available", "Trying again…"));
    pause(3).then(start);
  }
}

function open(threadId) {
  current.abort();
  current = new AbortController();
  conversation = new Conversation(threadId, current.signal, draw);
  draw();
  if (window === top) input.focus();
}

function draw() {
  const { thread, outgoing, active, exists, runs } = conversation;
  const ticket = thread?.open_ticket;
  const words = ticket ? `With a person on our team · ${ticket}` : "Automated assistant";
  if (state.textContent !== words) state.textContent = words;
  startAgain.hidden = !exists || Boolean(ticket);
  input.showStop(Boolean(outgoing || active));
  log.show(
    [
      !exists && !outgoing && "welcome",
      conversation.hasEarlier && "earlier",
      ...(thread?.messages ?? []),
      outgoing && { role: "user", text: outgoing },
      outgoing || active ? "working" : runs.at(-1)?.asks_customer && "confirm",
    ],
    (item) => {
      if (item === "working") return working("One moment");
      if (item === "earlier") return earlier(conversation);
      if (item === "confirm") return yesOrNo(send);
      if (item !== "welcome") return message(item, NAMES);
      return empty("chat", "How can we help?", "Ask about an order, a delivery or a return.");
    },
  );
}

function signedOut() {
  current.abort();
  const words = "Open the chat again from your account. Your messages are saved.";
  document.body.replaceChildren(h("main", empty("chat", "This chat has timed out", words)));
}

session.addEventListener("refused", signedOut);
// The shop's page renews the token by setting a new #token=, which may be another customer's.
addEventListener("hashchange", () => {
  if (!adoptToken()) return;
  if (conversation?.exists && !current.signal.aborted) conversation.refresh().catch(start);
  else start();
});
start();
