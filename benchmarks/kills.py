"""Kill a real process in mid-run, resume, and check that nothing is repeated or lost.

    python -m benchmarks.kills --kills 1000     # at random moments
    python -m benchmarks.kills --boundaries     # before and after every write and every effect
    python -m benchmarks.kills --kills 300 --on graph     # a hand-built graph, wrapped

A trial sends two messages. The first makes five actions, one idempotent and one that needs
approval; the second makes one more. The stand-in for a person approves, and looks in the effects
file to decide on an unknown. Each process is forked, so this needs POSIX.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from loopcap import Agent, Planner, ToolContext, tool
from loopcap.errors import NotFoundError
from loopcap.graphs.own.memory import Memory
from loopcap.notes import request_index
from loopcap.store import graph_rows, history, inbox, threads
from loopcap.store.database import Database
from loopcap.testing.scripted import Reply, ScriptedModel, call, check_history

TURNS = {
    "first": [
        [call("pay", name="a"), call("look"), call("pay", name="b")],
        [call("book", name="c"), call("guarded", name="d"), call("pay", name="e")],
    ],
    "second": [[call("pay", name="f")]],
}
EFFECTS = list("abcdef")
KINDS = ["agent", "planner", "graph"]


def react_reply(prompt: list[BaseMessage]) -> Reply:
    start = request_index(prompt)
    turns, taken = TURNS[prompt[start].text], sum(m.type == "ai" for m in prompt[start:])
    if taken == len(turns):
        return "finished"
    return [{**asked, "id": os.urandom(6).hex()} for asked in turns[taken]]


def hand_built(model: ScriptedModel, tools: list[Any]) -> StateGraph[Any]:
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
    graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition)


def planner_reply(prompt: list[BaseMessage]) -> Reply:
    if prompt[-1].text in TURNS:
        calls = [asked for turn in TURNS[prompt[-1].text] for asked in turn]
        steps = [{"tool": asked["name"], "args": asked["args"]} for asked in calls]
        # The last action goes through the loop, as a sentence.
        return json.dumps({"plan": [*steps[:-1], f"Pay {calls[-1]['args']['name']}"]})
    if "Do only this step" in prompt[-1].text:
        return call("pay", name=prompt[-1].text[-1])
    return "finished"


class Trial:
    def __init__(self, folder: Path, kind: str) -> None:
        self.db, self.log, self.kind = folder / "trial.db", folder / "log", kind
        self.boundary: Callable[[], None] = lambda: None

    def write(self, line: str) -> None:
        self.boundary()
        with self.log.open("a") as log:
            log.write(line + "\n")
        self.boundary()

    def logged(self, kind: str) -> list[str]:
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.split()[1] for line in lines if line.startswith(kind)]

    def agent(self) -> Agent:
        def pay(name: str) -> None:
            self.write(f"effect {name}")

        def guarded(name: str) -> None:
            pay(name)

        def book(name: str, context: ToolContext) -> None:
            if not self.log.exists() or context.idempotency_key not in self.log.read_text():
                self.write(f"effect {name} {context.idempotency_key}")

        def look() -> str:
            return "nothing new"

        tools = [
            tool(guarded, approval=True),
            tool(book, idempotent=True),
            tool(look, read_only=True),
        ]
        model = ScriptedModel(*[planner_reply if self.kind == "planner" else react_reply] * 20)
        if self.kind == "graph":
            return Agent.from_graph(hand_built(model, [tool(pay), *tools]), db=self.db)
        kind = Planner if self.kind == "planner" else Agent
        return kind([pay, *tools], model=model, db=self.db)

    def finish(self) -> None:
        """Do what a user would after a crash: resume, decide, and send what was not accepted."""
        agent, db, submit = self.agent(), Database.open(self.db), inbox.submit

        def noted_submit(*args: Any, **options: Any) -> str:
            run_id = submit(*args, **options)
            self.write(f"accepted {args[1].text}")
            return run_id

        inbox.submit = noted_submit  # type: ignore[assignment]
        for message in TURNS:
            stored = message in self.inputs(db)
            assert stored or message not in self.logged("accepted"), f"{message} was lost"
            outcome = agent.resume("t") if stored else agent.run(message, thread_id="t")
            while outcome.pending:
                first = outcome.pending[0]
                happened = first.args["name"] in self.logged("effect")
                assert first.tool != "book", "an idempotent action was left unknown"
                verdict = "approve" if first.kind == "approval" else "done" if happened else "retry"
                outcome = agent.resume("t", **{verdict: first.id})  # type: ignore[arg-type]
        self.check(db)

    def inputs(self, db: Database) -> list[str]:
        try:
            with db.read() as connection:
                return [run.input for run in threads.all_runs(connection, "t")]
        except NotFoundError:
            return []

    def check(self, db: Database) -> None:
        assert self.logged("effect") == EFFECTS, f"effects: {self.logged('effect')}"
        with db.read() as connection:
            runs = threads.all_runs(connection, "t")
            past = history.load(connection, runs[-1], 10**6)
            saved = Memory(graph_rows.read(connection, "t")).checkpoint("")
        answers = [(run.input, run.answer.splitlines()[0]) for run in runs]  # A plan lists more.
        assert answers == [(message, "finished") for message in TURNS], answers
        check_history([*past.earlier, *(m for scope in past.scopes.values() for m in scope)])
        if self.kind == "graph":
            check_history(kept := saved[0]["channel_values"]["messages"] if saved else [])
            assert "".join(m.type[0] for m in kept) == "hatttatttahata", f"messages: {kept}"

    def die_at_boundary(self, number: int) -> None:
        passed, write = count(1), Database.write

        def boundary() -> None:
            if next(passed) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        @contextmanager
        def watched(db: Database, **options: bool) -> Iterator[Any]:
            with write(db, **options) as connection:
                yield connection
                boundary()
            boundary()

        self.boundary = boundary
        Database.write = watched  # type: ignore[method-assign, assignment]


def was_killed(work: Callable[[], object], after: float | None = None) -> bool:
    """Run `work` in a new process, which is killed after that many seconds if it still runs."""
    if (process := os.fork()) == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if after is not None:
        time.sleep(after)
        os.kill(process, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    if status > 0:
        sys.exit("A trial failed.")
    return status < 0


@contextmanager
def new_trial(template: Path, kind: str) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder), kind)
        shutil.copy(template, trial.db)
        yield trial
        was_killed(trial.finish)


def at_boundaries(template: Path, kind: str) -> int:
    for number in count(1):
        with new_trial(template, kind) as trial:
            if not was_killed(lambda: (trial.die_at_boundary(number), trial.finish())):  # type: ignore[func-returns-value]  # noqa: B023
                break
    return number - 1


def at_random(template: Path, kills: int, seed: int, kinds: list[str]) -> Counter[str]:
    chance, tally = random.Random(seed), Counter[str]()
    with new_trial(template, kinds[0]):
        started = time.monotonic()
    seconds = time.monotonic() - started
    while tally["kills"] < kills:
        with new_trial(template, kinds[tally["trials"] % len(kinds)]) as trial:
            tally["trials"] += 1
            for _ in range(min(4, kills - tally["kills"])):
                if not was_killed(trial.finish, after=chance.uniform(0.1, 0.8) * seconds):
                    break
                tally["kills"] += 1
                tally["kills with some effects made"] += 0 < len(trial.logged("effect")) < 6
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--boundaries", choices=KINDS, nargs="?", const="agent")
    parser.add_argument("--on", choices=KINDS, nargs="+", default=KINDS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        template = Path(folder, "empty.db")
        Database.open(template).engine.dispose()
        for kind in KINDS:  # Import everything once, before the forks.
            Trial(Path(folder), kind).agent()
        if args.boundaries:
            tally = Counter(kills=at_boundaries(template, args.boundaries))
        else:
            tally = at_random(template, args.kills, args.seed, args.on)
    counts = ", ".join(f"{number} {name}" for name, number in tally.items())
    print(f"{counts}: no action repeated, no message lost, every history valid")


if __name__ == "__main__":
    main()
