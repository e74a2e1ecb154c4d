"""How often the support agent's first tool fits the customer's intent.

Each message opens a new thread in the sample shop. `order_status` and `tracking` are merged, and
`other` is left out.
"""

import statistics
import tempfile
import time

from benchmarks.cases import arguments
from loopcap.agents import support_agent

LOOKUPS = {"list_orders", "get_order", "track_delivery"}
FITS = {
    "order_status": LOOKUPS,
    "tracking": LOOKUPS,
    "return": {"start_return"},
    "cancel": {"cancel_order"},
    "policy_question": {"search_policy"},
    "wants_human": {"escalate_to_human"},
}


def attempt(agent, case):
    started = time.perf_counter()
    outcome = agent.run(case["text"], context={"customer_id": "c1"})
    tools = [call.tool for call in (*outcome.evidence, *outcome.pending)]
    result = {
        "tool": next(iter(tools), None),
        "answer": outcome.answer,
        "asked": outcome.usage.cycles > 0,
    }
    return case | result | {"seconds": time.perf_counter() - started}


def report(results):
    groups = {"all": results, "typed by live users": [r for r in results if r["live_user"]]}
    groups["settled by code"] = [r for r in results if not r["asked"]]
    groups["put to the model"] = [r for r in results if r["asked"]]
    groups |= {intent: [r for r in results if r["intent"] == intent] for intent in FITS}
    print("| messages | first tool fits | share | median seconds |\n|---|---|---|---|")
    for name, group in groups.items():
        if group:
            right = sum(r["tool"] in FITS[r["intent"]] for r in group)
            seconds = statistics.median(r["seconds"] for r in group)
            print(
                f"| {name} | {right} of {len(group)} | {right / len(group):.0%} | {seconds:.2f} |"
            )
    for r in results:
        if r["tool"] not in FITS[r["intent"]]:
            print(f"Missed: {r['text']!r} is {r['intent']}, got {r['tool']}")


def main():
    _, model, cases = arguments(__doc__, "support-messages", "messages.jsonl")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        agent = support_agent(sample=True, model=model, db=f"{scratch}/support.db")
        report([attempt(agent, case) for case in cases if case["intent"] in FITS])


if __name__ == "__main__":
    main()
