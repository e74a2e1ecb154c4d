"""Eight independent lookups and a calculation: the planner beside the loop, with simulated latency.

python -m benchmarks.planner [--model-seconds 1] [--tool-seconds 0.5]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable

from loopcap import Agent, Planner, tool
from loopcap.testing.scripted import Reply, ScriptedModel, call

LOOKUPS = range(1, 9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-seconds", type=float, default=1.0)
    parser.add_argument("--tool-seconds", type=float, default=0.5)
    args = parser.parse_args()

    @tool(read_only=True)
    def lookup(key: int) -> int:
        time.sleep(args.tool_seconds)
        return key * 10

    @tool(read_only=True)
    def total(values: list[int]) -> int:
        time.sleep(args.tool_seconds)
        return sum(values)

    def slowly(reply: Reply) -> Callable[[object], Reply]:
        def give(_: object) -> Reply:
            time.sleep(args.model_seconds)
            return reply

        return give

    def timed(kind: type[Agent], *replies: Reply) -> float:
        with tempfile.TemporaryDirectory() as folder:
            model = ScriptedModel(*map(slowly, [*replies, "360"]))
            agent = kind([lookup, total], model=model, db=f"{folder}/bench.db")
            outcome = agent.run("Add up the eight values.")
        assert (outcome.status, outcome.evidence[-1].result) == ("answered", "360"), outcome
        print(
            f"{kind.__name__:8} {outcome.usage.cycles:2} model calls {outcome.usage.seconds:6.2f} s"
        )
        return outcome.usage.seconds

    one_by_one = [call("lookup", key=key) for key in LOOKUPS]
    steps = [{"tool": "lookup", "args": {"key": key}} for key in LOOKUPS]
    steps.append({"tool": "total", "args": {"values": ["{{%d}}" % key for key in LOOKUPS]}})  # noqa: UP031
    loop = timed(Agent, *one_by_one, call("total", values=[key * 10 for key in LOOKUPS]))
    planner = timed(Planner, json.dumps({"plan": steps}))
    print(f"The planner is {loop / planner:.1f} times faster.")


if __name__ == "__main__":
    main()
