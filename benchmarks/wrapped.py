"""A hand-built graph, wrapped and on LangGraph's SQLite saver: `python -m benchmarks.wrapped`.

A scripted model asks for one 1 kB result after another. The two take turns in one process. CPU is
the median of the rounds, after an untimed one, and storage is what one run adds to the file.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.kills import hand_built
from loopcap import Agent, Budget, tool


@langchain_tool
def page(number: int) -> str:
    """Return 1 kB."""
    return f"{number:.>1000}"


class Reader(BaseChatModel):
    steps: int
    _llm_type = "reader"

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        number = len(messages) // 2
        asked = [{"id": f"call_{number}", "name": "page", "args": {"number": number}}]
        reply = AIMessage("", tool_calls=asked) if number < self.steps else AIMessage("Done")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def wrapped(steps: int, file: Path) -> Callable[[str], str]:
    budget = Budget(cycles=steps + 1, tool_calls=steps, tokens=10**9, steps=2 * steps + 1)
    graph, marks = hand_built(Reader(steps=steps), [page]), [tool(page, read_only=True)]
    agent = Agent.from_graph(graph, tools=marks, budget=budget, db=file)
    return lambda thread: agent.run("Read on.", thread_id=thread).answer


def on_saver(steps: int, file: Path) -> Callable[[str], str]:
    saver = SqliteSaver(sqlite3.connect(file, check_same_thread=False))
    app = hand_built(Reader(steps=steps), [page]).compile(saver)

    def run(thread: str) -> str:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 2 * steps + 2}
        return app.invoke({"messages": "Read on."}, config, durability="sync")["messages"][-1].text

    return run


def size(file: Path) -> int:
    with closing(sqlite3.connect(file)) as db:
        pages, page_size = (db.execute(f"PRAGMA page_{n}").fetchone()[0] for n in ("count", "size"))
    return pages * page_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options, threads = parser.parse_args(), map(str, count())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        files = [Path(folder, "wrapped.db"), Path(folder, "saver.db")]
        runs = [wrapped(options.steps, files[0]), on_saver(options.steps, files[1])]

        def measure(run: Callable[[str], str], file: Path) -> tuple[float, int]:
            before, started = size(file), time.process_time()
            assert run(next(threads)) == "Done"
            return time.process_time() - started, size(file) - before

        _, *rounds = [list(map(measure, runs, files)) for _ in range(options.rounds + 1)]
    (cpu, stored), (their_cpu, their_stored) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
    )
    print("| | Wrapped | `SqliteSaver` | Ratio |\n|---|---|---|---|")
    print(f"| CPU | {cpu:.2f} s | {their_cpu:.2f} s | {cpu / their_cpu:.2f} |")
    ours, theirs = stored / 1e6, their_stored / 1e6
    print(f"| Stored | {ours:.2f} MB | {theirs:.1f} MB | {ours / theirs:.3f} |")


if __name__ == "__main__":
    main()
