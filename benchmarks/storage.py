"""What a long run takes on disk, and what a message costs late in a long thread.

python -m benchmarks.storage
"""

import statistics
import tempfile
import time
from pathlib import Path

from loopcap import Agent, Budget, tool
from loopcap.store.database import Database
from loopcap.testing import ScriptedModel, call

STEPS, MESSAGES, SAMPLE = 300, 1000, 9


@tool(read_only=True)
def page(number: int) -> str:
    """Return 1 kB."""
    return f"{number:.>1000}"


def size_of_a_long_run(file: Path) -> int:
    model = ScriptedModel(*(call("page", number=number) for number in range(STEPS)), "Done")
    budget = Budget(cycles=STEPS + 1, tool_calls=STEPS, tokens=10**9, seconds=3600)
    assert Agent([page], model=model, budget=budget, db=file).run("Read on.").answer == "Done"
    Database.open(file).engine.dispose()
    return sum(part.stat().st_size for part in file.parent.glob(f"{file.name}*"))


def cpu_for_each_message(file: Path) -> list[float]:
    model = ScriptedModel(*[call("page", number=1), "Done"] * (MESSAGES + SAMPLE))
    agent, seconds = Agent([page], model=model, db=file), []
    for _ in range(MESSAGES + SAMPLE):
        started = time.process_time()
        agent.run("Read a page.", thread_id="long")
        seconds.append(time.process_time() - started)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"{STEPS} steps: {size_of_a_long_run(Path(folder, 'run.db')) / 1e6:.2f} MB")
        seconds = cpu_for_each_message(Path(folder, "thread.db"))
    early, late = (statistics.median(seconds[n - 5 : n - 5 + SAMPLE]) for n in (10, MESSAGES))
    print(f"CPU around message 10: {early * 1000:.1f} ms; around {MESSAGES}: {late * 1000:.1f} ms")
    print(f"Ratio: {late / early:.2f}")


if __name__ == "__main__":
    main()
