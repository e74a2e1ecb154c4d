"""The prompt in which a plan's questions are worked out. It grows a line at a time."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from loopcap.models.examples import first_of_each
from loopcap.models.local import grammars, primers, recap, signatures
from loopcap.models.local.calls import CutOffError, choose
from loopcap.models.local.engine import WITH_TOOLS, Session
from loopcap.models.local.notebook import Notebook
from loopcap.models.local.request import Call, Request, Tool
from loopcap.text import brief, identifier

ANSWER = "Answer:"
# A lookup or a limit too many costs little, and one too few costs the answer.
RATHER_SOME = [[" none", -2]]
_LOOK = ">>>"
_LINE_TOKENS = 300
_CALLS_IN_A_LINE = 12
_RESULT_CHARACTERS = 3000


class Worksheet:
    def __init__(
        self,
        session: Session,
        request: Request,
        notebook: Notebook,
        lookups: Sequence[Tool],
        asked: str,
    ) -> None:
        self._session, self._notebook = session, notebook
        self._lookups = {f" {identifier(tool['name'])}": tool for tool in lookups}
        fixed = [*map(signatures.signature, lookups), *recap.instructions(request)]
        for example in first_of_each(request.examples):
            if example.tool and any(example.tool == tool["name"] for tool in lookups):
                call = signatures.written(Call(example.tool, example.args))
                fixed.append(f"For {brief(example.request, 300)!r}, look up {call}")
        self._fixed = "\n".join(fixed) + "\n\n"
        self.lines: list[str] = []
        for exchange in recap.exchanges(request):
            self.lines.append(f"Request: {brief(exchange[0].text, 500)}")
            for made, result in list(recap.answered(exchange))[-3:]:
                self.show([made], [result.text], 600)
            self.lines.append(f"{ANSWER} {brief(exchange[-1].text, 300)}")
        self.lines.append(f"Request: {asked}")

    def show(
        self, calls: Sequence[Call], results: Sequence[str], characters: int = _RESULT_CHARACTERS
    ) -> None:
        self.lines.append(f"{_LOOK} {', '.join(map(signatures.written, calls))}")
        self.lines += [recap.readable(result)[:characters] for result in results]

    def finish(self, opening: str, grammar: str, tokens: int = _LINE_TOKENS, **options: Any) -> str:
        """Have the model finish a new line."""

        def write() -> str:
            return self._line(self._prompt(opening), tokens, grammar=grammar, **options)

        text = self._notebook.recall(opening, write)
        self.lines.append(opening + text)
        return text.strip()

    def needed(self, *, may_decline: bool) -> Tool | None:
        """The model tends to stop one lookup short, so it first names the one that it needs."""

        def write() -> str:
            prompt, grammar = self._prompt("Needs:"), grammars.matching(r" [^,\n]{1,80},")
            what = f"{self._line(prompt, grammar=grammar, stop=[','])}, from"
            names = [f"{name}\n" for name in (*self._lookups, *[" none of these"] * may_decline)]
            name = choose(self._session, WITH_TOOLS, prompt + what, names, logit_bias=RATHER_SOME)
            return what + name.rstrip()

        text = self._notebook.recall("Needs:", write) if self._lookups else ""
        self.lines.append(f"Needs:{text}")
        return self._lookups.get(f" {text.rpartition(' ')[2]}")

    def calls(self, tools: Sequence[Tool], *, must: bool) -> list[Call]:
        """Return the model's next calls of these tools, or none if it would rather answer."""
        openings = {f"{name}(": tool for name, tool in self._lookups.items() if tool in tools}
        written = self._notebook.recall(_LOOK, lambda: json.dumps(self._calls(openings, must)))
        return [Call(*each) for each in json.loads(written)]

    def value(self, name: str, schema: dict[str, Any]) -> str:
        """Return a parameter's value as JSON, or nothing if the results do not hold it."""

        def write() -> str:
            if choose(self._session, WITH_TOOLS, self._prompt(ANSWER), [" The", " Unk"]) != " The":
                return ""
            prompt = self._prompt(f"{ANSWER} The {name} is")
            opening, grammar = grammars.for_value(self._session, WITH_TOOLS, prompt, schema)
            return opening + self._line(prompt + opening, grammar=grammar)

        text = self._notebook.recall(name, write)
        self.lines.append(f"{ANSWER} The {name} is{text}" if text else f"{ANSWER} Unknown")
        return text

    def _calls(self, openings: Mapping[str, Tool], must: bool) -> list[tuple[str, dict[str, Any]]]:
        session, prompt = self._session, self._prompt("")
        calls: list[tuple[str, dict[str, Any]]] = []
        if openings and (must or choose(session, WITH_TOOLS, prompt, [_LOOK, ANSWER]) == _LOOK):
            prompt += _LOOK
        while not prompt.endswith("\n") and len(calls) < _CALLS_IN_A_LINE:
            opening = choose(session, WITH_TOOLS, prompt, list(openings))
            tool, prompt = openings[opening], prompt + opening[:-1]
            grammar = grammars.for_keywords(session, WITH_TOOLS, prompt, tool["parameters"])
            done = session.fill(WITH_TOOLS, prompt, session.written + _LINE_TOKENS, grammar=grammar)
            if done.cut:
                raise CutOffError
            if (call := (tool["name"], grammars.read_keywords(done.text))) in calls:
                break
            calls.append(call)
            prompt += done.text
        return calls

    def _line(self, prompt: str, tokens: int = _LINE_TOKENS, **options: Any) -> str:
        limit = self._session.written + tokens
        return self._session.fill(WITH_TOOLS, prompt, limit, **{"stop": ["\n"], **options}).text

    def _prompt(self, opening: str) -> str:
        rest = "\n".join([*self.lines, opening])
        return self._session.begin_text(WITH_TOOLS, primers.LOOKING, self._fixed, rest)
