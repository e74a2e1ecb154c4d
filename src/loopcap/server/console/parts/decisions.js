// A call that waits for the operator, with the ways to decide on it.

import { path, post } from "./api.js";
import { h } from "./dom.js";
import { action } from "./problems.js";
import { callText, json } from "./words.js";

/** A run's pending calls. The evidence of an unknown one says why it is unknown. */
export function pendingCalls({ pending, evidence }) {
  return pending.map((call) => ({ ...call, why: evidence.find((e) => e.id === call.id)?.result }));
}

export function decisionCard(threadId, call, decided) {
  const decide = async (decisions) => {
    await post(path`threads/${threadId}/decisions`, decisions);
    await decided();
  };
  const button = (kind, label, verdict) =>
    h(`button${kind}`, { onclick: action(() => decide({ [verdict]: [call.id] })) }, label);

  if (call.kind === "unknown") {
    return h(
      "section.decision",
      h("h3", "Did this happen?"),
      callText(call),
      h("p.soft", call.why),
      h(
        ".actions",
        button("", "It happened", "done"),
        button("", "It did not: run it again", "retry"),
        button("", "Drop it", "reject"),
      ),
    );
  }

  const isPlan = call.tool === "review_plan" && Array.isArray(call.args.plan);
  const box = h("textarea", { "aria-label": "Arguments", spellcheck: "false" }, json(call.args, 2));
  const approveEdit = async () => {
    box.setCustomValidity("");
    let args;
    try {
      args = JSON.parse(box.value);
    } catch (error) {
      box.setCustomValidity(`This is not JSON. ${error.message}`);
      return box.reportValidity();
    }
    await decide({ edit: { [call.id]: args } });
  };
  const approve = button(".primary", "Approve", "approve");
  const editor = h(
    "details",
    { ontoggle: () => (approve.hidden = editor.open) },
    h("summary", "Edit the arguments"),
    box,
    h("button.primary", { onclick: action(approveEdit) }, "Approve with these"),
  );
  return h(
    "section.decision",
    h("h3", isPlan ? "This plan needs approval" : "This call needs approval"),
    isPlan ? h("p.text", call.args.plan.join("\n")) : [callText(call), editor],
    h(".actions", approve, button("", "Reject", "reject")),
  );
}
