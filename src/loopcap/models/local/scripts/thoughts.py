"""The model's slow reading: it thinks aloud over the request and every result.

A thought takes ten times as long as a line of a script, so it is kept for what is in doubt.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from loopcap.models.local import recap
from loopcap.models.local.calls import choose
from loopcap.models.local.engine import WITH_TOOLS
from loopcap.models.local.request import Call
from loopcap.models.local.scripts import primers, showing, signatures
from loopcap.models.local.scripts.interpreter import Interpreter
from loopcap.models.local.scripts.task import Task
from loopcap.text import brief

_THOUGHT_TOKENS, _MATCHING_TOKENS, _CODE_TOKENS = 330, 220, 160
_SURELY = 2  # log odds
_IN_SIGHT = 3000  # characters of results


class Thinker:
    def __init__(self, task: Task, calendar: str) -> None:
        self._task, self._calendar = task, calendar

    @property
    def sees_all(self) -> bool:
        """Shown a part of the results, it would pick from that part."""
        notebook = self._task.notebook
        return sum(len(notebook.text(call)) for call in notebook.calls) <= _IN_SIGHT

    def next_lines(self, objection: str = "") -> list[str]:
        """Return the code that should come next. One thought serves until there is news."""
        task = self._task
        lookups = sum(not task.acts(call.name) for call in task.notebook.calls)
        topic = f"thought after {lookups} lookups: {objection}"
        return task.notebook.recall(topic, partial(self._code, objection)).splitlines()

    def call_or_answer(self, objection: str = "") -> tuple[str, str]:
        """Return the next call for a question, or else its answer."""
        notebook = self._task.notebook
        topic = f"answer after {len(notebook.calls)} calls: {objection}"
        kind, _, text = notebook.recall(topic, partial(self._verdict, objection)).partition(":")
        return (text, "") if kind == "Call" else ("", text)

    def approves(self, calls: Sequence[Call], least: float) -> bool:
        """Whether the log odds that the user asked for these very calls are above `least`."""
        written = brief("; ".join(map(signatures.written, calls)), 600)
        asked = primers.IS_RIGHT.format(call=written, about=self._task.about(calls[0].name))
        return self._agrees(f"{written} is right", partial(self._thought, asked), least)

    def picks(self, call: Call) -> bool:
        """Whether the call's item is one of several that the request means."""
        asked = primers.IS_MEANT.format(call=brief(signatures.written(call), 400))
        return self._agrees(asked, partial(self._thought, asked), _SURELY)

    def fits(self, tool: str, least: float) -> bool:
        """Whether the log odds that the user asked for what this tool does are above `least`."""
        said = recap.request_lines(self._task.request)  # The restating may have lost a "not".
        asked = primers.FITS.format(request=said, tool=tool, about=self._task.about(tool))
        thought = partial(self._think, primers.MATCHING, asked, _MATCHING_TOKENS)
        return self._agrees(f"{tool} fits", thought, least)

    def _agrees(self, claim: str, thought: Callable[[], str], least: float) -> bool:
        odds = partial(self._task.session.odds, WITH_TOOLS)
        return self._task.notebook.confirms(claim, lambda: odds(thought(), "Yes", "No") > least)

    def _verdict(self, objection: str) -> str:
        session = self._task.session
        prompt = self._thought(f"{objection} {primers.CALL_OR_ANSWER}".strip())
        if choose(session, WITH_TOOLS, prompt, ["Answer:", "Call:"]) == "Call:":
            call = self._line(f"{prompt}Call:", ")")
            if not self._is_repeated(call):
                return f"Call:{call}"
        return "Answer:" + self._line(f"{prompt}Answer:", ". ")

    def _line(self, prompt: str, end: str) -> str:
        session = self._task.session
        done = session.fill(WITH_TOOLS, prompt, session.written + _CODE_TOKENS, stop=["\n", end])
        return "" if done.cut else f"{done.text}{done.stop}".strip("` \n")

    def _is_repeated(self, call: str) -> bool:
        """Having reached the answer, it may name the call that the answer came from."""
        done = tried(self._task, call)
        return bool(done.made) and not (done.due or done.mistake)

    def _code(self, objection: str) -> str:
        session = self._task.session
        asked = primers.WHAT_NEXT.format(unmet=primers.UNMET * bool(self._task.question))
        prompt = self._thought(f"{objection} {asked}".strip()) + primers.NEXT_CODE
        done = session.fill(WITH_TOOLS, prompt, session.written + _CODE_TOKENS, stop=["```"])
        return "" if done.cut else done.text

    def _thought(self, question: str) -> str:
        """Return a prompt that ends in the model's thought on the question."""
        request, notebook = self._task.request, self._task.notebook
        app = [*map(signatures.signature, request.allowed), *recap.instructions(request)]
        made = [showing.gave(call, notebook.text(call)).strip() for call in notebook.calls]
        shown = [*showing.earlier(request), f"Request: {recap.asked(request)}{self._calendar}"]
        shown += ["", "Calls made so far:", *(made or ["none"]), "", question]
        return self._think("\n".join([primers.THINKING, *app]), "\n".join(shown), _THOUGHT_TOKENS)

    def _think(self, rule: str, asked: str, tokens: int) -> str:
        turns = [{"role": "system", "content": rule}, {"role": "user", "content": asked}]
        return self._task.session.thought(WITH_TOOLS, turns, tokens)


def parsed(lines: list[str]) -> list[ast.stmt]:
    """Return the statements of a thought's code. Raise ValueError if it is not Python."""
    try:
        return ast.parse("\n".join(lines)).body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("Write only calls, one on each line.") from None


def tried(task: Task, code: str) -> Interpreter:
    """Pass over a thought's line without sending its calls. One that is not Python makes none."""
    try:
        return Interpreter(task, parsed([code]))
    except ValueError:
        return Interpreter(task, ())
