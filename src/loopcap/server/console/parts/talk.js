// The pieces of a chat: messages, the box to write in, and scrolling.

import { ApiError, download, path, report } from "./api.js";
import { h, icon, iconButton, sync } from "./dom.js";
import { markdown } from "./markdown.js";
import { action } from "./problems.js";
import { inTab } from "./storage.js";
import { when } from "./words.js";

const FILE_TYPES = "image/png,image/jpeg,image/gif,image/webp,application/pdf";

/** `names` says what to call each role. Only an agent's answer is read as Markdown. */
export function message({ role, text, at, author, run_id, files = [], isPlain }, names, ...below) {
  const file = (name, number) => {
    const save = action(() => download(path`runs/${run_id}/files/${number}`));
    return h("button.chip", { onclick: save }, icon("clip"), h("span.line", name));
  };
  const isMarkdown = role === "agent" && !isPlain;
  return h(
    "article.message",
    { "data-role": role },
    h("header", h("b", author ?? names[role]), author && h("small", "a person"), at && when(at)),
    h(
      isMarkdown ? ".text.markdown" : "p.text",
      { dir: "auto" },
      isMarkdown ? markdown(text) : text,
    ),
    files.length > 0 && h(".actions", files.map(file)),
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
  let [follows, top] = [true, 0];
  const follow = () => follows && list.querySelector(".message") && toEnd();
  function toEnd() {
    follows = true;
    element.scrollTop = element.scrollHeight;
    top = element.scrollTop;
  }
  element.addEventListener("scroll", () => {
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    follows = isAtEnd || (follows && element.scrollTop >= top);
    top = element.scrollTop;
  });
  new ResizeObserver(follow).observe(element); // as when a phone's keyboard opens
  const show = (items, draw) => (sync(list, items, draw), follow());
  const reveal = (child) => ((follows = false), child.scrollIntoView({ block: "center" }));
  return { element, show, toEnd, reveal };
}

/** Safari covers the page with its keyboard, where other browsers shorten the page. */
export function fitAboveKeyboard() {
  visualViewport.addEventListener("resize", () => {
    const isCovered = visualViewport.scale === 1 && visualViewport.height < innerHeight - 1;
    document.body.style.height = isCovered ? `${visualViewport.height}px` : "";
    if (isCovered) scrollTo(0, 0);
  });
}

/**
 * Enter sends, and Shift+Enter starts a line. Text is kept under the name that `draft()` gives
 * until the server has it, and comes back if it could not be sent.
 */
export function composer({ label, send, stop, draft }) {
  const box = h("textarea", { rows: 1, "aria-label": label, placeholder: label, dir: "auto" });
  box.value = inTab.get(`draft ${draft()}`);
  const keep = (name, text) => inTab.set(`draft ${name}`, text);
  box.addEventListener("input", () => keep(draft(), box.value));
  const files = attachments();
  const stopButton = h(
    "button.round",
    { type: "button", "aria-label": "Stop", hidden: true, onclick: action(async () => stop()) },
    icon("stop"),
  );
  const submit = action(async () => {
    const [text, name] = [box.value.trim(), draft()];
    if (!text) return box.focus();
    box.value = "";
    box.focus();
    try {
      await send(text, await files.read());
      files.clear();
      keep(name, "");
    } catch (error) {
      box.value = `${text}\n${box.value}`.trim();
      report(error);
    }
    keep(draft(), box.value);
  });
  const sendButton = h("button.round.primary", { "aria-label": "Send" }, icon("send"));
  const controls = [files.list, files.button, box, stopButton, sendButton];
  const element = h("form.composer", { onsubmit: submit }, controls);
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
  const takeFiles = (takes) => (files.button.hidden = !takes);
  return { element, showStop, relabel, takeFiles, focus: () => box.focus() };
}

function attachments() {
  let chosen = [];
  const picker = h("input", { type: "file", accept: FILE_TYPES, multiple: true });
  const button = iconButton("clip", "Attach an image or a PDF", () => picker.click());
  const list = h(".actions.attached");
  const chip = (file) => {
    const onclick = () => choose(chosen.filter((other) => other !== file));
    const about = { type: "button", "aria-label": `Remove ${file.name}`, onclick };
    return h("button.chip", about, h("span.line", file.name), icon("close"));
  };
  const choose = (files) => list.replaceChildren(...(chosen = files).map(chip));
  picker.addEventListener("change", () => {
    choose([...chosen, ...picker.files]);
    picker.value = "";
  });
  const encoded = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, data: reader.result.split(",")[1] ?? "" });
      reader.onerror = () => reject(new ApiError(400, `${file.name} cannot be read.`));
      reader.readAsDataURL(file);
    });
  button.hidden = true;
  return { list, button, read: () => Promise.all(chosen.map(encoded)), clear: () => choose([]) };
}
