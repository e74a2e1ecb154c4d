"""A graph's own pauses, as pending calls: `interrupt()` asks, and a breakpoint needs approval."""

from collections.abc import Iterable, Iterator
from typing import Any

from langgraph.types import Interrupt, StateSnapshot
from pydantic_core import to_json

from loopcap.events import ToolCalled
from loopcap.graphs.own.ledgered import as_json
from loopcap.graphs.own.visit import GraphProgress
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call


def ask(run: Run, interrupts: Iterable[Interrupt]) -> list[Call]:
    """Enter a question for each interrupt, and return them."""
    calls = []
    for interrupt in interrupts:
        value = as_json(interrupt.value)
        call = _call_for(run, interrupt.id, "interrupt", {"question": value})
        text = value if isinstance(value, str) else to_json(value).decode()
        call.settle("question", text, "interrupt")
        calls.append(call)
    return calls


def answers(run: Run) -> dict[str, Any]:
    """Return the answers so far, by LangGraph's ids."""
    calls = _calls(run).items()
    return {key: call.decisions[-1]["said"] for key, call in calls if call.code == "answered"}


def stop_if_declined(run: Run) -> None:
    if any(call.state == "rejected" for call in _calls(run).values()):
        raise StopRun("declined")


def hold(run: Run, breakpoints: Iterable[tuple[str, str]]) -> list[Call]:
    """Return a waiting call for each breakpoint that nobody has approved. Each is a checkpoint's
    id and the node that follows it."""
    calls = [
        _call_for(run, f"{checkpoint} {node}", "continue", {"node": node})
        for checkpoint, node in breakpoints
    ]
    for call in calls:
        if call.state == "approved":
            call.settle_as("none")
            run.emit(call.finished())
        elif not call.has_result:
            call.settle("approval", "")
    return calls


def next_nodes(state: StateSnapshot) -> Iterator[tuple[str, str, bool]]:
    """Yield each node that is due, in subgraphs too: its checkpoint, name, and if it has begun."""
    for task in state.tasks:
        inner = task.state if isinstance(task.state, StateSnapshot) and task.state.tasks else None
        yield state.config["configurable"]["checkpoint_id"], task.name, inner is not None
        yield from next_nodes(inner) if inner else ()


def _calls(run: Run) -> dict[str, Call]:
    return {key: run.ledger[call] for key, call in run.state(GraphProgress).interrupts.items()}


def _call_for(run: Run, key: str, tool: str, args: dict[str, Any]) -> Call:
    known = run.state(GraphProgress).interrupts
    if key not in known:
        run.enter(call := Call(tool, args))
        run.emit(ToolCalled(id=call.id, tool=tool, args=args))
        known[key] = call.id
    return run.ledger[known[key]]
