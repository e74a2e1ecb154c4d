// Telling the user what went wrong.

import { report, session } from "./api.js";
import { h } from "./dom.js";

export function problemToast() {
  const toast = h(".toast", { role: "alert" });
  let timer;
  session.addEventListener("problem", ({ detail }) => {
    if (toast.textContent !== detail) toast.textContent = detail;
    clearTimeout(timer);
    timer = setTimeout(() => toast.replaceChildren(), 6000);
  });
  return toast;
}

/** A click handler that runs once at a time, and reports its failure. */
export function action(work) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    await work().catch(report);
    control.ariaBusy = null;
  };
}
