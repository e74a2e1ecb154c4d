"""What the model has written for one request, and what came of its calls.

A request is worked through from the top on every turn. Whatever the model wrote before is read
from here, so the work takes the same course up to the first call that has no result yet.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.models.local import recap, signatures
from loopcap.models.local.request import Call, Request

KEY = "reasoning_plan"  # The history keeps those of a reply's fields that are named so.


class CallsWanted(Exception):
    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls


@dataclass(frozen=True)
class Result:
    text: str
    state: str  # the ledger's: done, failed, or another after which nothing may be tried again


class Notebook:
    def __init__(self, request: Request) -> None:
        replies = [m for m in request.since_request if isinstance(m, AIMessage)]
        kept: dict[str, Any] = next(
            (m.additional_kwargs[KEY] for m in reversed(replies) if KEY in m.additional_kwargs), {}
        )
        self.withheld = False  # an action that the model meant to take
        self._written: dict[str, str] = dict(kept.get("written", {}))
        self._states: dict[str, str] = dict(kept.get("states", {}))
        self._asked: Counter[str] = Counter()
        self._texts: dict[str, str] = {}
        for call, result in recap.answered(request.since_request):
            usual = "failed" if result.status == "error" else "done"
            self._states[signatures.written(call)] = result.response_metadata.get("state", usual)
            self._texts[signatures.written(call)] = result.text

    def recall(self, topic: str, write: Callable[[], str]) -> str:
        """Return the model's next text on a topic, which it writes only once."""
        self._asked[topic] += 1
        key = f"{topic} #{self._asked[topic]}"
        if key not in self._written:
            self._written[key] = write()
        return self._written[key]

    def confirms(self, topic: str, check: Callable[[], bool]) -> bool:
        return self.recall(f"confirm {topic}", lambda: "yes" if check() else "no") == "yes"

    def results(self, calls: Sequence[Call]) -> list[Result]:
        """Return the calls' results, or end the turn with those that have not been made."""
        texts = [signatures.written(call) for call in calls]
        if new := {t: call for t, call in zip(texts, calls, strict=True) if t not in self._states}:
            self._states |= dict.fromkeys(new, "unknown")  # A hook may drop or change a call.
            raise CallsWanted(list(new.values()))
        return [Result(self._texts.get(text, "(not shown)"), self._states[text]) for text in texts]

    def fields(self) -> dict[str, Any]:
        return {KEY: {"written": self._written, "states": self._states, "withheld": self.withheld}}
