// A call that waits for the operator, with the ways to decide on it.

import { path, post } from "./api.js";
import { h } from "./dom.js";
import { isInexact, json } from "./exact.js";
import { action } from "./problems.js";
import { inBrowser, inTab, kept } from "./storage.js";
import { fields, plain } from "./words.js";

const NOT_SERVED =
  "This server does not have this agent, so the call cannot run here. Settling it ends the run.";

/** A run's pending calls. The evidence of an unknown one says why it is unknown. */
export function pendingCalls({ pending, evidence, decisions, is_served }) {
  return pending.map((call) => ({
    ...call,
    key: `${call.id} ${call.kind} ${decisions.filter((made) => made.id === call.id).length}`,
    why: evidence.find((ran) => ran.id === call.id)?.result,
    isServed: is_served,
  }));
}

/** Once decided, a card keeps its size, so that the next one cannot slide under the pointer. */
export function decisionCard(threadId, call, decided) {
  const outcome = h("p.outcome", { role: "status", tabindex: -1 });
  const card = h("section.decision", { "data-kind": call.kind });

  /** `said` is JSON text, so that what a person typed is never parsed and written again. */
  async function decide(verdict, said, words) {
    const by = JSON.stringify(inBrowser.get("name").trim() || "operator");
    const id = JSON.stringify(call.id);
    const choice = said === null ? `[${id}]` : `{${id}: ${said}}`;
    await post(path`threads/${threadId}/decisions`, `{"by": ${by}, "${verdict}": ${choice}}`);
    for (const name of ["edit", "answer", "reason"]) inTab.set(`${name} ${call.id}`, "");
    for (const field of card.querySelectorAll("input, textarea")) field.readOnly = true;
    card.dataset.decided = verdict;
    card.querySelector("h3").textContent = "Decided";
    outcome.textContent = words;
    outcome.focus({ preventScroll: true });
    await decided();
  }

  const kind = { approval, question, unknown }[call.kind];
  const [title, body, controls] = kind(call, decide);
  const footer = h("footer", h(".actions", controls), outcome);
  card.append(h("div", h("h3", title), body, !call.isServed && h("p.soft", NOT_SERVED), footer));
  return card;
}

const button = (kind, label, work) => h(`button${kind}`, { onclick: action(work) }, label);
const shownCall = (call) => h(".call", h("code", h("b", call.tool)), fields(call.args));

function rejection(call, decide, label) {
  const about = { "aria-label": "Reason", placeholder: "Why not? (optional)" };
  const reason = kept(h("input", about), `reason ${call.id}`);
  const reject = () => decide("reject", JSON.stringify(reason.value.trim()), "Rejected");
  return [button("", label, reject), reason];
}

function isJson(box) {
  try {
    JSON.parse(box.value);
    box.setCustomValidity("");
  } catch (error) {
    box.setCustomValidity(`This is not JSON. ${error.message}`);
    box.closest("details")?.setAttribute("open", "");
  }
  return box.reportValidity();
}

function unknown(call, decide) {
  const choose = (label, verdict, words) => button("", label, () => decide(verdict, null, words));
  return [
    "Did this happen?",
    [shownCall(call), h("p.soft", call.why)],
    [
      choose("It happened", "done", "Marked as done"),
      call.isServed && choose("It did not: run it again", "retry", "Running it again"),
      choose("Drop it", "reject", "Dropped"),
    ],
  ];
}

function question(call, decide) {
  const box = h("textarea", { "aria-label": "Answer", rows: 2, dir: "auto", required: true });
  const asJson = h("input", { type: "checkbox" });
  const answer = async () => {
    box.setCustomValidity("");
    if (!(asJson.checked ? isJson(box) : box.reportValidity())) return;
    await decide("answers", asJson.checked ? box.value : JSON.stringify(box.value), "Answered");
  };
  const asked = "question" in call.args ? plain(call.args, "question") : json(call.args, 2);
  return [
    call.tool === "interrupt" ? "A question" : ["A question from ", h("code", call.tool)],
    [
      h("p.text.asked", { dir: "auto" }, asked),
      call.isServed && [kept(box, `answer ${call.id}`), h("label.soft", asJson, "Send as JSON")],
    ],
    [call.isServed && button(".primary", "Answer", answer), rejection(call, decide, "Decline")],
  ];
}

function approval(call, decide) {
  const isPlan = call.tool === "review_plan" && Array.isArray(call.args.plan);
  const original = json(call.args, 2);
  const about = { "aria-label": "Arguments", spellcheck: "false" };
  const box = kept(h("textarea.code", about, original), `edit ${call.id}`);
  const isEdited = () => box.value !== original;
  const approve = button(".primary.approve", "Approve", async () => {
    if (!isEdited()) await decide("approve", null, "Approved");
    else if (isJson(box)) await decide("edit", box.value, "Approved with your edit");
  });
  const undo = () => ((box.value = original), box.dispatchEvent(new Event("input")));
  const [shown, preview] = [shownCall(call), h("pre.preview")];
  const editor = h(
    "details",
    h("summary", "Edit the arguments"),
    box,
    h("button.quiet", { onclick: undo }, "Undo the edit"),
  );
  const mark = () => {
    approve.textContent = isEdited() ? "Approve edit" : "Approve";
    shown.classList.toggle("replaced", isEdited());
    preview.textContent = isEdited() ? box.value : "";
  };
  box.addEventListener("input", mark);
  mark();
  const warning = "This browser rounds long numbers. Check and edit this call in a newer one.";
  const edit = isInexact(call.args) ? h("p.problem", warning) : call.isServed && [editor, preview];
  return [
    isPlan ? "This plan needs approval" : "This call needs approval",
    isPlan ? h("p.text", call.args.plan.join("\n")) : [shown, edit],
    [call.isServed && approve, rejection(call, decide, "Reject")],
  ];
}
