"""The calls that an agent makes in a turn, and how they compare with those that it lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from loopcap.evals.cases import Entry
from loopcap.evals.matching import fits, pair_up
from loopcap.evals.parsing import Written
from loopcap.text import call_text
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Tool

Approval = Literal["given", "refused", "open"]


def is_action(tool: Tool) -> bool:
    """Say whether a call changes anything. A sub-agent does so only through its own calls."""
    return not (tool.read_only or isinstance(tool, SubAgent))


@dataclass(eq=False)
class Made:
    """A call that ran, or that was put to a person."""

    tool: Tool
    args: dict[str, Any]
    approval: Approval | None = None  # None if it asked nobody
    entry: Entry | None = None  # the one that decides it and gives its result

    def __str__(self) -> str:
        return call_text(self.tool.name, dict(sorted(self.args.items())))

    @cached_property
    def received(self) -> dict[str, Any]:
        """The arguments as the tool's function gets them."""
        if self.tool.prepare:
            return self.args
        return self.tool.defaults | self.args | self.tool.check(self.args)

    def has_arguments_of(self, entry: Entry) -> bool:
        return entry.tool == self.tool.name and all(
            fits(
                stated,
                to_jsonable_python(self.received.get(name), fallback=str),
                partial(self._reads_the_same, name),
            )
            for name, stated in entry.args.items()
        )

    def is_as_listed(self, entry: Entry) -> bool:
        wanted = {True: ["given"], False: ["refused"], None: [None, "given", "open"]}
        return self.approval in wanted[entry.approve] and self.has_arguments_of(entry)  # type: ignore[operator]

    def _reads_the_same(self, name: str, stated: Any) -> bool:
        """Whether the tool would receive the same value if it were sent the stated one."""
        if self.tool.arguments is None or self.tool.prepare or isinstance(stated, Written):
            return False
        try:
            theirs, ours = self.tool.check({**self.args, name: stated})[name], self.received[name]
        except Exception:  # A validator of the user's may raise anything.
            return False
        return type(theirs) is type(ours) and bool(theirs == ours)


def entry_for(call: Made, entries: Sequence[Entry], earlier: Sequence[Made]) -> Entry | None:
    """Choose the entry for a call as it is made: the most exact that is not used up."""
    fitting = sorted(filter(call.has_arguments_of, entries), key=lambda entry: -len(entry.args))
    for entry in fitting:
        if not is_action(call.tool) and len(entry.args) < len(fitting[0].args):
            break
        if sum(other.entry is entry for other in earlier) < entry.times:
            return entry
    if is_action(call.tool) or not fitting:
        return None
    return [entry for entry in fitting if len(entry.args) == len(fitting[0].args)][-1]


def compare(
    entries: Sequence[Entry], calls: Sequence[Made], ordered: bool = False
) -> tuple[list[Entry], dict[Made, str]]:
    """Return the entries that no call met, and the calls that are wrong, each with the reason."""
    slots = [e for e in sorted(entries, key=lambda e: e.optional) for _ in range(e.times)]
    paired = pair_up(slots, calls, lambda entry, call: call.is_as_listed(entry))
    missing = [e for n, e in enumerate(slots) if not e.optional and n not in paired.values()]
    wrong = {call: _why_wrong(call, entries) for n, call in enumerate(calls) if n not in paired}
    if ordered and not wrong:
        due = [slots[n] for n in sorted(paired.values()) if not slots[n].optional]
        left = iter(calls)
        for entry in due:
            if not any(call.is_as_listed(entry) for call in left):
                early = next(call for call in calls if call.is_as_listed(entry))
                return missing, {early: "ran before its turn"}
    return missing, wrong


def _why_wrong(call: Made, entries: Sequence[Entry]) -> str:
    if any(map(call.is_as_listed, entries)):
        return "ran more often than listed"
    if call.approval is None and any(map(call.has_arguments_of, entries)):
        return "ran without approval"
    return "is not listed"
