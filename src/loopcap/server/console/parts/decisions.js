// A call that waits for the operator, with the ways to decide on it.

import { path, post } from "./api.js";
import { h } from "./dom.js";
import { action } from "./problems.js";
import { callText, json } from "./words.js";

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
      h("p.soft", "It was cut off before its result was stored. Check the system that it acts on."),
      callText(call),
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
