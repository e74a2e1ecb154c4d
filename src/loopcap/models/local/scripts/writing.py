"""Having the model write a script, a part at a time."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from loopcap.models.local import grammars
from loopcap.models.local.calls import choose
from loopcap.models.local.engine import SCRIPTING, Completion
from loopcap.models.local.scripts import primers, showing
from loopcap.models.local.scripts.showing import MARK
from loopcap.models.local.scripts.task import Task

_PART_TOKENS = 320
_MOST_ALIKE = 8
_LAST_CALL = re.compile(r"(?m)^(\w+) = (\w+)\(.+\)\n\Z")


class Writer:
    def __init__(self, task: Task, calendar: str) -> None:
        self._task, self._app = task, showing.app(task.request)
        self._opening = showing.opening(task.request, calendar, task.wanted) + "# Uses:"

    @cached_property
    def uses(self) -> list[str]:
        """The tools that it names first. Otherwise it tends to begin with whichever is at hand."""
        return [name for name in re.findall(r"\w+", self._uses_line) if name in self._task.tools]

    @cached_property
    def _uses_line(self) -> str:
        name = f"( ({'|'.join(self._task.tools)}))"
        grammar = grammars.matching(rf"({name}(,{name}){{0,7}}| none)\n")
        options = {"grammar": grammar, "stop": ["\n"], "logit_bias": [[" none", -1]]}
        return self._task.notebook.recall(
            "uses", lambda: self._fill(self._prompt(), **options).text
        )

    def part(self, script: str, seed: int | None, start: str, among: Sequence[str]) -> str:
        """Return the next lines, and MARK if the model then wants to see their results.

        With a `seed` it is sampled: told of a slip in its code, the model only repeats it.
        With `among`, it opens with `start` and a call of one of those tools.
        """
        prompt, opening = self._prompt(f"{self._uses_line}\n{script}"), ""
        options: dict[str, Any] = {"logit_bias": [["cannot", -3]] * bool(self.uses)}
        if among:
            calls = [f"{start}{name}(" for name in among]
            prefix = start.rstrip(" ")
            names = [call.removeprefix(prefix) for call in calls]
            session, whole = self._task.session, [[" ", False]] * bool(prefix)
            opening = (
                prefix + choose(session, SCRIPTING, prompt + prefix, names, logit_bias=whole)[:-1]
            )
        elif seed is not None:
            options |= {"temperature": 1, "seed": seed, "samplers": ["min_p", "temperature"]}
            options["logit_bias"] += [["\n", -5], ["#", -2]]
        done = self._fill(prompt + opening, stop=[MARK, "\n\n", "# Request"], **options)
        if done.cut:  # What is missing may be a condition.
            return ""
        text = opening + done.text
        return text + self._alike(prompt, text) + MARK if done.stop == MARK else text

    def _alike(self, prompt: str, part: str) -> str:
        """Return the calls that come next, if they need no result. They can share its turn."""
        if not ((last := _LAST_CALL.search(part)) and last[2] in self._task.tools):
            return ""
        more, name = "", last[1]
        for _ in range(_MOST_ALIKE):
            so_far, tools = prompt + part + more, {last[2]}
            if (start := self._up_to("(", so_far)) == "print":  # It may tell of each in turn.
                start = self._up_to("(", so_far := f"{so_far}print({name})\n")
                tools |= self._task.tools.keys() - self._task.actions
            if not ((found := re.fullmatch(r"(\w+) = (\w+)", start)) and found[2] in tools):
                break
            if not (rest := self._up_to("\n", so_far + start)) or f"{rest}\n" in part + more:
                break
            more, name = f"{more}{start}{rest}\n", found[1]
        return more

    def _up_to(self, end: str, prompt: str) -> str:
        """Return how a line of code goes on up to `end`, or nothing if it does not reach it."""
        done = self._fill(prompt, stop=[end, "\n"], logit_bias=[["#", False]])
        return done.text if done.stop == end else ""

    def _prompt(self, rest: str = "") -> str:
        session = self._task.session
        return session.begin_text(SCRIPTING, primers.SCRIPTS, self._app, self._opening + rest)

    def _fill(self, prompt: str, **options: Any) -> Completion:
        session = self._task.session
        return session.fill(SCRIPTING, prompt, session.written + _PART_TOKENS, **options)
