"""Deciding on tool calls with a model that would call a tool for almost anything.

The model proposes calls. Code keeps them only if the evidence for them adds up.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopcap.models.local import cues, grammars, grounding, prompts, relevance
from loopcap.models.local.calls import log_odds, write_calls
from loopcap.models.local.engine import ANSWERING, CHOOSING, Session
from loopcap.models.local.request import Call, Request, Tool

# Evidence is the model's log-odds of calling, plus the tool's fit times _FIT, plus or minus
# _GROUNDED for where the arguments come from. These were fitted to the default model.
_FIT, _GROUNDED = 10.0, 1.0
_LOW_BAR, _ACTION_BAR, _HIGH_BAR = 3.3, 5.5, 7.5


@dataclass
class Choice:
    calls: list[Call] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # Arguments that the user has yet to give.


class Chooser:
    def __init__(self, session: Session, request: Request) -> None:
        self.session, self.request = session, request
        self.text = request.current.request
        self.tools = {tool["name"]: tool for tool in request.tools}
        self.source = grounding.Source("\n".join(message.text for message in request.messages))

    def choose(self) -> Choice:
        if self.request.must_call:
            shortlist = relevance.shortlist(self.request)
            return Choice(self._written(self._prompt(shortlist), shortlist.tools))
        return self._next() if self.request.current.steps else self._first()

    def _first(self) -> Choice:
        shortlist = relevance.shortlist(self.request)
        vouched = shortlist.vouched
        tools = [tool for tool in shortlist.tools if vouched or not cues.rules_out(self.text, tool)]
        if not tools or (not vouched and relevance.is_small_talk(self.text)):
            return Choice()
        prompt = self._prompt(shortlist)
        odds = math.inf if vouched else log_odds(self.session, prompt)
        if odds + _GROUNDED + max(map(self._margin, tools)) < 0:
            return Choice()
        calls = self._written(prompt, tools)
        if self._evidence(calls[0], odds) < 0:
            # The model may have passed over a tool that fits better.
            others = [tool for tool in tools if self._margin(tool) > self._margin_of(calls[0])]
            calls = self._written(prompt, others) if others else []
            if not calls or self._evidence(calls[0], odds) < 0:
                return Choice()
        choice = self._grounded(calls)
        readers = [tool for tool in tools if cues.reads(tool) and tool["name"] != calls[0].name]
        if choice.missing and readers:  # One of them may return what is missing.
            lookup = self._written(prompt, readers)[0]
            names_something = re.search(r"[A-Z\d]", str(list(lookup.args.values())))
            if names_something and not self._guessed(lookup):
                return self._grounded([lookup])
        return choice

    def _next(self) -> Choice:
        """After results, most requests want only an answer, and code can tell which do not."""
        last = self.request.current.steps[-1]
        if last.failed:
            tools = [tool for tool in self.request.tools if tool["name"] == last.call.name]
        else:
            tools = relevance.still_wanted(self.request)
            if tools and not self._condition_is_met():
                return Choice()
        if not tools:
            return Choice()
        prompt = self._prompt(relevance.Shortlist(tools, []))
        if log_odds(self.session, prompt) < 0:
            return Choice()
        made = [step.call for step in self.request.current.steps]
        return self._grounded([call for call in self._written(prompt, tools) if call not in made])

    def _condition_is_met(self) -> bool:
        if not (condition := cues.condition(self.text)):
            return True
        clause, wanted = condition
        prompt = self.session.begin(ANSWERING, prompts.checking(self.request, clause))
        grammar = grammars.one_of(["Yes", "No"])
        verdict = self.session.complete(ANSWERING, prompt, grammar=grammar, n_predict=3).text
        return (verdict == "Yes") == wanted

    def _prompt(self, shortlist: relevance.Shortlist) -> str:
        turns = prompts.choosing(self.request, shortlist.tools, shortlist.examples)
        return self.session.begin(CHOOSING, turns, prompts.CALLING_RULES)

    def _written(self, prompt: str, tools: Sequence[Tool]) -> list[Call]:
        staged = cues.has_stages(self.text)
        calls = []
        for call in write_calls(
            self.session, prompt, tools, self.request.max_tokens, one_tool=staged
        ):
            tool = self.tools[call.name]
            calls.append(grounding.tidied(call, tool, self.source))
            if grounding.missing(call, tool, self.source):
                break  # Having begun to invent, the model goes on.
        return calls

    def _grounded(self, calls: Sequence[Call]) -> Choice:
        kept: list[Call] = []
        for call in calls:
            missing = grounding.missing(call, self.tools[call.name], self.source)
            if missing and not kept:
                return Choice(missing=missing)
            # A call to another tool with guessed arguments needs a result. Its turn will come.
            early = call.name != calls[0].name and self._guessed(call)
            if not (missing or early or call in kept):
                kept.append(call)
        return Choice(kept)

    def _guessed(self, call: Call) -> bool:
        return grounding.guessed(call, self.tools[call.name], self.source)

    def _evidence(self, call: Call, odds: float) -> float:
        """How far the call is above the bar."""
        return odds + self._margin_of(call) + (-_GROUNDED if self._guessed(call) else _GROUNDED)

    def _margin_of(self, call: Call) -> float:
        earlier = [step.call for exchange in self.request.earlier for step in exchange.steps]
        return self._margin(self.tools[call.name], follows_on=call not in earlier)

    def _margin(self, tool: Tool, *, follows_on: bool = True) -> float:
        fit = relevance.fit(self.text, tool)
        if follows_on and self.request.earlier:  # "And 18?" means what came before it.
            before = self.request.earlier[-1]
            said = [before.request, *(message.text for message in before.said[-1:]), self.text]
            fit = max(fit, relevance.fit(" ".join(said), tool))
        return _FIT * fit - _bar(self.request, tool)


def _bar(request: Request, tool: Tool) -> float:
    """The evidence that a call needs.

    A poor fit says little when the tool is barely described, or when instructions give the agent
    a job that its tools are there for.
    """
    fields = tool["parameters"].get("properties", {}).values()
    described = [tool, *(item for item in fields if isinstance(item, dict))]
    length = sum(len(str(item.get("description", "")).split()) for item in described)
    detail = min(max((length - 8) / 12, 0), 1) * (0.25 if request.instructions else 1)
    floor = _ACTION_BAR if cues.action(tool) else 0 if cues.takes_any_question(tool) else _LOW_BAR
    return floor + (_HIGH_BAR - floor) * detail
