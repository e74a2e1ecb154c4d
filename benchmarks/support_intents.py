"""How often the support agent's first tool fits the customer's intent.

    python -m benchmarks.support_intents FOLDER [--model NAME]

FOLDER holds messages.jsonl, with `id`, `text`, `intent` and `live_user`. Each message opens a new
thread in the sample shop. `order_status` and `tracking` are merged, and `other` is left out.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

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
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--log", type=Path, help="keep results here, and skip those it holds")
    options = parser.parse_args()

    lines = (options.folder / "messages.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if case["intent"] in FITS]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        agent = support_agent(sample=True, model=options.model, db=f"{scratch}/support.db")
        with (options.log or Path(scratch, "log.jsonl")).open("a+", encoding="utf-8") as log:
            log.seek(0)
            results = {result["id"]: result for result in map(json.loads, log)}
            for case in cases:
                if case["id"] not in results:
                    results[case["id"]] = attempt(agent, case)
                    print(json.dumps(results[case["id"]]), file=log, flush=True)
    report(list(results.values()))


if __name__ == "__main__":
    main()
