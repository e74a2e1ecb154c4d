// Telling the user what went wrong.

import { report, session } from "./api.js";
import { h } from "./dom.js";

export function problemToast(word = (error) => error.message) {
  const toast = h(".toast", { role: "alert" });
  let timer;
  session.addEventListener("problem", ({ detail }) => {
    if (toast.textContent !== word(detail)) toast.textContent = word(detail);
    clearTimeout(timer);
    timer = setTimeout(() => toast.replaceChildren(), 6000);
  });
  session.addEventListener("attempt", () => toast.replaceChildren());
  return toast;
}

/** Ask before what cannot be undone. Cancel has the focus. */
export function confirmed(title, words, verb) {
  const button = (kind, label, value) =>
    h(`button${kind}`, { onclick: (event) => event.detail > 1 || dialog.close(value) }, label);
  const actions = h(".actions", button("", "Cancel", ""), button(".danger", verb, "yes"));
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), h("p.soft", words), actions);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => (dialog.remove(), resolve(Boolean(dialog.returnValue)))),
  );
}

/**
 * A click handler that runs once at a time, and reports its failure. It ignores the second click
 * of a double click, which may land on something that the first one brought.
 */
export function action(work) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy || event.detail > 1) return;
    control.ariaBusy = "true";
    session.dispatchEvent(new Event("attempt")); // The last one's problem may be solved now.
    await work().catch(report);
    control.ariaBusy = null;
  };
}
