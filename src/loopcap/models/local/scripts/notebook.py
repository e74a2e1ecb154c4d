"""What the model has written for one request, and what came of its calls.

It is kept with each reply, so the next turn takes the work up where this one left it.
"""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.grounding import SCRIPT_KEY
from loopcap.models.local import recap
from loopcap.models.local.request import Call, Request
from loopcap.text import call_text


class CallsWanted(Exception):
    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls


@dataclass
class Progress:
    lines: list[str] = field(default_factory=list)  # of the script, or of the last thought
    awaited: str | None = None  # the indent of a result that the model wants to see
    parts: int = 0
    mistakes: int = 0
    thoughts: int = 0
    is_doubted: bool = False  # some script of this request was
    is_thought: bool = False  # the lines are a thought's
    results_shown: int = 0  # at the start of the script
    refused: list[str] = field(default_factory=list)  # tools that it added of its own accord
    proposed: list[str] = field(default_factory=list)  # calls that some script came to
    dropped: list[str] = field(default_factory=list)  # calls that a thought did not come to
    spent: list[str] = field(default_factory=list)  # actions that ran before the last doubt
    conclusion: str = ""  # of a thought on a question
    is_disputed: bool = False  # a thought did not come to what some script worked out
    halt: str = ""

    @property
    def code(self) -> list[str]:
        return [line for line in self.lines if not line.lstrip().startswith("#")]

    @property
    def called(self) -> set[str]:
        return {name for line in self.code for name in re.findall(r"(\w+)\(", line)}


class Notebook:
    def __init__(self, request: Request) -> None:
        replies = [m for m in request.since_request if isinstance(m, AIMessage)]
        notes = (reply.additional_kwargs for reply in reversed(replies))
        kept: dict[str, Any] = next((each[SCRIPT_KEY] for each in notes if SCRIPT_KEY in each), {})
        self.skipped: list[str] = []  # actions that the model meant to take, each with the cause
        self.computed: list[str] = []  # by code, from results
        self.figure = ""  # that its last line worked out
        self.progress = Progress(**deepcopy(kept.get("progress", {})))
        self.calls: list[Call] = []  # that were made
        self._written: dict[str, str] = dict(kept.get("written", {}))
        self._states: dict[str, str] = dict(kept.get("states", {}))
        self._changed: dict[str, dict[str, Any]] = dict(kept.get("changed", {}))
        self._texts: dict[str, str] = {}
        for call, result in recap.answered(request.since_request):
            self.calls.append(call)
            usual = "failed" if result.status == "error" else "done"
            self._states[_key(call)] = result.response_metadata.get("state", usual)
            self._texts[_key(call)] = result.text

    @property
    def succeeded(self) -> list[Call]:
        return [call for call in self.calls if self.state(call) == "done"]

    def recall(self, topic: str, write: Callable[[], str]) -> str:
        """Return the model's text on a topic, which it writes only once."""
        key = blake2b(topic.encode(errors="replace"), digest_size=6).hexdigest()
        if key not in self._written:
            self._written[key] = write()
        return self._written[key]

    def confirms(self, topic: str, check: Callable[[], bool]) -> bool:
        return self.recall(topic, lambda: "yes" if check() else "no") == "yes"

    def state(self, call: Call) -> str | None:
        """Return the ledger's word for how the call went, or None if it was never sent."""
        return self._states.get(_key(call))

    def text(self, call: Call) -> str:
        return self._texts.get(_key(call), "(not shown)")

    def change(self, call: Call, args: dict[str, Any]) -> None:
        """Have a call of the script go out with other arguments."""
        self._changed[_key(call)] = args

    def as_sent(self, call: Call) -> Call:
        return Call(call.name, self._changed.get(_key(call), call.args))

    def sending(self, calls: Sequence[Call]) -> CallsWanted:
        """Return what ends the turn with these calls."""
        once = {_key(call): call for call in calls}
        self._states |= dict.fromkeys(once, "unknown")  # A hook may drop or change a call.
        return CallsWanted(list(once.values()))

    def fields(self) -> dict[str, Any]:
        kept = {"written": self._written, "states": self._states, "changed": self._changed}
        told = {"skipped": self.skipped, "computed": self.computed, "figure": self.figure}
        script = "\n".join(self.progress.lines)
        return {SCRIPT_KEY: kept | told | {"progress": asdict(self.progress), "script": script}}


def _key(call: Call) -> str:
    return call_text(call.name, dict(sorted(call.args.items())))
