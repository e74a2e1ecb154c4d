"""Comparing two recordings of a thread, step by step."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from loopcap.store.records import ACTIVE, Call
from loopcap.testing.player import NO_RESULT
from loopcap.testing.recording import (
    Decision,
    Ended,
    Instructions,
    Offer,
    RecordedRun,
    Recording,
    Returned,
    Typed,
)
from loopcap.text import brief, call_text

_SHOWN = 300
_FATES = {
    "asked": "is not started",
    "approval": "waits for approval",
    "question": "waits for an answer",
    "approved": "is approved",
    "running": "is running",
    "unknown": "has an unknown outcome",
    "done": "runs",
    "failed": "runs and fails",
    "dropped": "is given up",
    "rejected": "is rejected",
    "closed": "is refused",
}


@dataclass(frozen=True)
class Difference:
    run: int
    step: int
    what: str
    recorded: str
    replayed: str

    def __str__(self) -> str:
        return (
            f"Run {self.run}, step {self.step}: a difference in {self.what}.\n"
            f"  recorded: {self.recorded}\n  replayed: {self.replayed}"
        )


@dataclass
class _Step:
    kind: str
    text: str
    compared: dict[str, Any] = field(default_factory=dict)
    is_cut: bool = False


_NOTHING = _Step("nothing", "nothing more happens")


def first_difference(then: Recording, now: Recording, *, prompts: bool) -> Difference | None:
    for number, (old_run, new_run) in enumerate(zip_longest(then.runs, now.runs), 1):
        if new_run is None:
            return Difference(number, 1, "the runs", "the message starts a run", "it does not")
        old_steps, new_steps = list(_steps(old_run, prompts)), list(_steps(new_run, prompts))
        if old_steps and old_steps[-1].is_cut:
            old_steps.pop()
            new_steps = new_steps[: len(old_steps)]
        pairs = zip_longest(old_steps, new_steps, fillvalue=_NOTHING)
        for step, (old, new) in enumerate(pairs, 1):
            if found := _compare(old, new):
                return Difference(number, step, *found)
    return None


def _compare(old: _Step, new: _Step) -> tuple[str, str, str] | None:
    if old.kind != new.kind:
        return "what happens next", old.text, new.text
    for what in old.compared | (new.compared if old.kind == "model" else {}):
        before, after = old.compared.get(what), new.compared.get(what)
        if _json(before) == _json(after):
            continue
        if old.kind in ("call", "ending"):
            return what, old.text, new.text
        return what, *_excerpts(before, after)
    return None


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _excerpts(before: Any, after: Any) -> tuple[str, str]:
    """The two values, from shortly before the first character that differs."""
    old, new = ("none" if value is None else _json(value) for value in (before, after))
    start = max(0, len(os.path.commonprefix([old, new])) - _SHOWN // 3)  # noqa: RUF071
    dots = "…" * bool(start)
    return dots + brief(old[start:], _SHOWN), dots + brief(new[start:], _SHOWN)


def _steps(run: RecordedRun, prompts: bool) -> Iterator[_Step]:
    offered: dict[str, str] = {}
    shown, by_id = 0, {call.id: call for call in run.calls}
    is_open = run.ending.status in ACTIVE
    for entry in run.tape:
        yield from map(_call_step, run.calls[shown : entry.calls])
        shown = max(shown, entry.calls)
        if isinstance(entry, Offer):
            offered = {"the instructions or examples (digest)": entry.instructions}
            offered |= {f"the tool {name} (digest)": value for name, value in entry.tools.items()}
        elif isinstance(entry, Ended):
            yield _ending_step(entry, by_id)
        elif isinstance(entry, Decision):
            yield _Step("decision", f"a person decides: {', '.join(entry.verdicts.values())}")
        elif isinstance(entry, Typed):
            yield _Step("message", f"{brief(entry.text, 80)!r} is taken as a yes or a no")
        elif not isinstance(entry, Instructions | Returned):
            yield _Step("model", "the model is asked", offered if prompts else {})
    if is_open:
        yield _Step("ending", "it is not over", is_cut=True)
    elif run.ending.status == "answered":
        said = {"the answer": run.ending.answer, "the output": run.ending.output}
        said["the unverified claims"] = run.ending.unverified
        said["the plan"] = [[step.text, step.status] for step in run.plan or []]
        yield _Step("answer", "it answers", said)


def _call_step(call: Call) -> _Step:
    fate = "would run" if call.result.endswith(NO_RESULT) else _FATES[call.state]
    text = f"{brief(call_text(call.tool, call.final_args), _SHOWN)} {fate}"
    if call.state == "closed":
        text += f" ({brief(call.result, _SHOWN)})"
    compared: dict[str, Any] = {"the call": [call.tool, call.args]}
    if call.has_result or call.waits:  # Otherwise the thread was exported in mid-run.
        compared |= {"what becomes of the call": call.state, "the arguments that run": call.edited}
    return _Step("call", text, compared)


def _ending_step(ended: Ended, calls: dict[str, Call]) -> _Step:
    why = f" ({ended.reason})" if ended.reason else ""
    waits = [
        f"{calls[call_id].tool} {_FATES[state]}"
        for call_id, state in ended.waiting.items()
        if call_id in calls
    ]
    text = "; ".join([f"the status is {ended.status}{why}", *waits])
    compared = {"the status": [ended.status, ended.reason], "what waits": ended.waiting}
    return _Step("ending", text, compared, ended.is_cut)
