"""A request as every step of its script sees it."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from loopcap.grounding import UNBACKED
from loopcap.models.local import grammars, recap
from loopcap.models.local.calls import choose
from loopcap.models.local.engine import CHECKING, Session
from loopcap.models.local.request import Request, Tool
from loopcap.models.local.scripts import primers
from loopcap.models.local.scripts.notebook import Notebook
from loopcap.text import brief, identifier

_TOKENS = 160
# The restating is taught to write every condition so, and does that more reliably than it says
# whether there is one.
_CONDITION = re.compile(r"(?<!know )\bif\b")
_YES_OR_NO = grammars.matching(r" (Is|Are|Was|Were|Has|Have|Do|Does|Did|Will|Can) [^\n?]+\?")


@dataclass
class Task:
    session: Session
    request: Request
    notebook: Notebook

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """By their names in Python."""
        return {identifier(tool["name"]): tool for tool in self.request.allowed}

    @cached_property
    def actions(self) -> list[str]:
        """Those of them that are not marked as read-only."""
        return [name for name, tool in self.tools.items() if tool["name"] in self.request.actions]

    @property
    def untried(self) -> list[Tool]:
        tried = {call.name for call in self.notebook.calls}
        return [tool for tool in self.request.lookups if tool["name"] not in tried]

    @property
    def has_acted(self) -> bool:
        return any(self.acts(call.name) for call in self.notebook.calls)

    @property
    def has_miscalculated(self) -> bool:
        """Whether its answer was sent back for a figure."""
        return any(m.type == "human" and UNBACKED in m.text for m in self.request.since_request)

    @cached_property
    def wanted(self) -> str:
        """The request in plain English, read with no tool in sight: it would be bent to them."""
        return re.sub(r"\bunless\b", "if it is false that", self._restated.strip())

    @property
    def is_question(self) -> bool:
        """The restating is taught to open one so."""
        return self.wanted.startswith("know ")

    @cached_property
    def question(self) -> str:
        """The yes or no on which the request depends, if it does."""
        if not _CONDITION.search(self.wanted):
            return ""
        asked = f"{recap.request_lines(self.request)}\nWanted:{self._restated}\nCheck:"
        return self.read(primers.RESTATING, asked, grammar=_YES_OR_NO).strip()

    @cached_property
    def _restated(self) -> str:
        return self.read(primers.RESTATING, f"{recap.request_lines(self.request)}\nWanted:")

    def read(self, primer: str, rest: str, stop: str = "\n", **options: Any) -> str:
        """Return how the model goes on from worked examples, which know nothing of the script."""

        def write() -> str:
            prompt = self.session.begin_text(CHECKING, primer, "", rest)
            limit = self.session.written + _TOKENS
            return self.session.fill(CHECKING, prompt, limit, stop=[stop], **options).text

        return self.notebook.recall(primer + rest, write)

    def about(self, name: str) -> str:
        return brief(self.tools[identifier(name)]["description"], 300)

    def acts(self, name: str) -> bool:
        """If the developer has marked no tool as read-only, the model tells which are."""
        if self.request.lookups:
            return name in self.request.actions
        return self.notebook.confirms(f"{name} acts", partial(self._changes_things, name))

    def _changes_things(self, name: str) -> bool:
        line = f"{name}: {self.about(name)} ->"
        prompt = self.session.begin_text(CHECKING, primers.SORTING, "", line)
        return choose(self.session, CHECKING, prompt, [" returns", " changes"]) == " changes"
