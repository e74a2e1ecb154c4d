"""CPU at ten times the usual size, as a multiple of the usual: `python -m benchmarks.growth`."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from loopcap import Agent, Budget, tool
from loopcap.testing import ScriptedModel, call


def pay(number: int) -> str:
    return f"Paid {number}."


@tool(read_only=True)
def page(size: int) -> str:
    return " ".join(map(str, range(1000, 1000 + size)))


def actions_in_a_run(size: int, db: Path) -> Callable[[], object]:
    turns = [[call("pay", number=n + m) for m in range(10)] for n in range(0, size, 10)]
    budget = Budget(cycles=size, tool_calls=size, tokens=10**9)
    agent = Agent([pay], model=ScriptedModel(*turns, "Done"), budget=budget, db=db)
    return lambda: agent.run("Pay.")


def a_message_after_long_results(size: int, db: Path) -> Callable[[], object]:
    replies = [*[call("page", size=20_000), "Done"] * size, "Done"]
    agent, thread = Agent([page], model=ScriptedModel(*replies), db=db), str(time.time_ns())
    for _ in range(size):
        agent.run("Read.", thread_id=thread)
    return lambda: agent.run("Thanks.", thread_id=thread)


def figures_in_an_answer(size: int, db: Path) -> Callable[[], object]:
    agent = Agent([page], model=ScriptedModel(call("page", size=size), page(size)), db=db)
    return lambda: agent.run("List them.")


def cpu(build: Callable[[int, Path], Callable[[], object]], size: int, db: Path) -> float:
    def once() -> float:
        run, started = build(size, db), time.process_time()
        assert run().status == "answered"
        return time.process_time() - started

    return statistics.median(once() for _ in range(3))


def main() -> None:
    usual = {actions_in_a_run: 50, a_message_after_long_results: 5, figures_in_an_answer: 2000}
    print("| Job | Sizes | CPU at the larger |\n|---|---|---|")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for build, size in usual.items():
            small, large = (cpu(build, n, Path(folder, "growth.db")) for n in (size, 10 * size))
            title = build.__name__.replace("_", " ").capitalize()
            print(f"| {title} | {size:,} and {10 * size:,} | {large / small:.1f} times |")


if __name__ == "__main__":
    main()
