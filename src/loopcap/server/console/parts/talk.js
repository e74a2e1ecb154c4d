// The pieces of a chat: messages, the box to write in, and scrolling.

import { report } from "./api.js";
import { h, icon, sync } from "./dom.js";
import { action } from "./problems.js";
import { when } from "./words.js";

/** `names` says what to call each role. An operator's message has its author's name. */
export function message({ role, text, at, author }, names, ...below) {
  return h(
    "article.message",
    { "data-role": role },
    h("header", h("b", author ?? names[role]), author && h("small", "a person"), at && when(at)),
    h("p.text", { dir: "auto" }, text),
    below,
  );
}

export function working(words, draft) {
  const dots = h("p.working", h("span.dots", h("i"), h("i"), h("i")), words);
  const text = draft && h("p.text", { dir: "auto" }, draft);
  // A screen reader gets the answer once, and not each piece of its draft.
  return h(".message", { "data-role": "agent", "aria-hidden": draft && "true" }, text || dots);
}

/** Buttons for a customer's confirmation. They type the word, as the customer could. */
export function yesOrNo(send) {
  const button = (kind, word) => h(`button${kind}`, { onclick: action(() => send(word)) }, word);
  return h(".actions", button(".primary", "Yes"), button("", "No"));
}

export function earlier(conversation) {
  return h(
    "button.quiet",
    { onclick: action(() => conversation.showEarlier()) },
    "Earlier messages",
  );
}

/** A list of messages that stays at its end, unless the reader has scrolled up. */
export function transcript() {
  const list = h(".messages", { role: "log", "aria-label": "Messages" });
  const element = h(".transcript", list);
  const show = (items, draw) => {
    const wasAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 80;
    sync(list, items, draw);
    if (wasAtEnd) element.scrollTop = element.scrollHeight;
  };
  return { element, show };
}

/** Enter sends, and Shift+Enter starts a line. Text that could not be sent comes back. */
export function composer({ label, send, stop }) {
  const box = h("textarea", { rows: 1, "aria-label": label, placeholder: label, dir: "auto" });
  const stopButton = h(
    "button.round",
    { type: "button", "aria-label": "Stop", hidden: true, onclick: action(async () => stop()) },
    icon("stop"),
  );
  const submit = action(async () => {
    const text = box.value.trim();
    if (!text) return;
    box.value = "";
    box.focus();
    await send(text).catch((error) => {
      box.value = `${text}\n${box.value}`.trim();
      report(error);
    });
  });
  const sendButton = h("button.round.primary", { "aria-label": "Send" }, icon("send"));
  const element = h("form.composer", { onsubmit: submit }, box, stopButton, sendButton);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      element.requestSubmit();
    }
  });
  const showStop = (shown) => {
    if (!shown && document.activeElement === stopButton) box.focus();
    stopButton.hidden = !shown;
  };
  const relabel = (words) => (box.placeholder = box.ariaLabel = words);
  return { element, showStop, relabel, focus: () => box.focus() };
}
