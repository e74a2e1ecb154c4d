// The start of a new chat: choosing the agent, and the customer to write as.

import { h } from "../parts/dom.js";
import { action } from "../parts/problems.js";
import { count } from "../parts/words.js";

const READY = new Map([
  ["support", "Orders, tracking and returns"],
  ["qa", "Flaky or broken?"],
  ["docs", "Look up and calculate"],
  ["plan", "Plan, execute and verify"],
]);
const ON_THE_SAMPLE = new Map([
  [
    "support",
    ["Where is my desk lamp?", "I want to return the headphones", "Let me talk to a person"],
  ],
  ["qa", ["Which tests are flaky?", "Is login_redirect flaky or broken?"]],
  ["docs", ["How many years passed between the Transformer and GPT-3?"]],
  ["plan", ["What was the percentage change in total sales from 2024 to 2025?"]],
]);
const TRIAL = "This is a trial, which the customer never sees. Its tools do run on their data.";

export function welcome(agents, chosen, send, owner) {
  const customer = h("input", { value: owner ?? (chosen.sample ? "c1" : ""), size: 10 });
  const card = ({ name, tools }) =>
    h(
      "a",
      { href: `#/new/${encodeURIComponent(name)}`, "aria-current": name === chosen.name },
      h("b", name),
      h(
        "span.soft",
        READY.get(name) ??
          `Your agent${tools.length ? `, with ${count(tools.length, "tool")}` : ""}`,
      ),
    );
  const suggest = (text) => h("button", { onclick: action(() => send(text)) }, text);
  const suggestions = (chosen.sample && ON_THE_SAMPLE.get(chosen.name)) || [];
  const element = h(
    "section.welcome",
    h("h2", "Choose an agent"),
    h(".agents", agents.map(card)),
    chosen.has_customers && [h("label", "Write as customer", customer), h("p.soft", TRIAL)],
    suggestions.length > 0 && [
      h("h3", "Try it on the sample"),
      h(".actions", suggestions.map(suggest)),
    ],
  );
  const sender = () => {
    const named = chosen.has_customers && customer.value.trim();
    return { agent: chosen.name, ...(named && { owner: named, trial: true }) };
  };
  return { element, sender };
}
