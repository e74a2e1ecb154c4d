"""Wording an answer, and finding the sentences and rows that it rests on."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

from loopcap import Evidence, RunContext
from loopcap.agents.docs.excerpts import pieces_of
from loopcap.agents.docs.figures import cell_figure, figures
from loopcap.agents.docs.passages import Passage, place
from loopcap.agents.docs.retriever import held_by
from loopcap.agents.docs.tools import NOTHING, parsed, passages_in
from loopcap.agents.docs.words import terms
from loopcap.text import brief

NO_ANSWER = f"{NOTHING} that question."
RELATIONS: dict[str, Callable[[Decimal, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}
_ROUNDING = Context(prec=5000, rounding=ROUND_HALF_UP)
_MAX_CITATIONS = 12


class Answer(NamedTuple):
    text: str
    value: str | None = None  # None declines
    cited: Sequence[Passage] = ()

    @property
    def output(self) -> dict[str, Any]:
        """The `{value, citations}` of an outcome. A value that is only a figure is a number."""
        fields = ("line", "page", "paragraph", "text")
        citations = [
            {"file": passage.name, **{name: getattr(passage, name) for name in fields}}
            for passage in dict.fromkeys(self.cited)
        ]
        return {"value": self.value and _typed(self.value), "citations": citations}


def declined(reason: str) -> Answer:
    return Answer(f"I can't tell from the documents. {reason}")


def publish(ctx: RunContext, output: dict[str, Any]) -> None:
    """Set the run's output, and list its citations under the answer."""
    ctx.output = output
    lines = (
        f"[{place(c['file'], c['line'], c['page'], c['paragraph'])}] {brief(c['text'], 400)}"
        for c in output["citations"]
    )
    ctx.footnotes += dict.fromkeys(lines)


def rounded(value: str) -> str:
    """A result for people to read: a fraction that never ends keeps two decimals or four digits."""
    if not re.fullmatch(r"-?\d+\.\d{11,}", value):
        return value
    number = Decimal(value)
    places = max(2, 3 - number.adjusted())
    return f"{_ROUNDING.quantize(number, Decimal(1).scaleb(-places)):f}"


def with_unit(value: str, unit: str) -> str:
    return f"{rounded(value)} {unit}".replace(" %", "%").rstrip()


def worked(call: Evidence, unit: str = "") -> str:
    """A calculation's result, with its working."""
    return f"{with_unit(value_of(call) or '', unit)} ({brief(str(call.args['expression']), 200)})"


def value_of(call: Evidence) -> str | None:
    return parsed(call.result).get("value") if call.ok else None


def found_by(calls: Iterable[Evidence]) -> list[Passage]:
    done = (call for call in calls if call.tool in ("lookup", "query") and call.ok)
    return list(dict.fromkeys(passage for call in done for passage in passages_in(call.result)))


def numbers(text: str) -> set[Decimal]:
    return {abs(figure.number) for figure in figures(text)}


def covering(claim: str, hint: str, passages: Sequence[Passage]) -> list[Passage]:
    """Choose few sentences or rows that hold a claim's words and figures, nearest the hint."""
    held = {piece: {*terms(piece.text), *numbers(piece.text)} for piece in pieces_of(passages)}
    near = {piece: len(held_by(piece) & {*terms(hint)}) for piece in held}
    left, chosen = {*terms(claim), *numbers(claim)}, set[Passage]()
    while held and len(chosen) < _MAX_CITATIONS:
        best = max(held, key=lambda piece: (len(held[piece] & left), near[piece]))
        gain = held[best] & left
        # One more word is chance, in a claim that has many.
        is_slight = len(gain) == 1 and chosen and len(terms(claim)) > 12
        if not gain or is_slight:
            break
        chosen.add(best)
        left -= gain
    return [piece for piece in held if piece in chosen]


def of_model(text: str, question: str, calls: Sequence[Evidence]) -> Answer:
    """Find the value and the sources of an answer that a model wrote after calls of its own."""
    sums = [str(call.args.get("expression")) for call in calls if call.tool == "calc"]
    queries = [call for call in calls if call.tool == "query"]
    looked_up = found_by(call for call in calls if call.tool == "lookup")
    hint = " ".join([question, text, *(str(call.args.get("query", "")) for call in calls)])
    cited = found_by(queries) or covering(" ".join(sums) or text, hint, looked_up)
    return Answer(text, _value_in(text, question, calls), cited)


def _value_in(answer: str, question: str, calls: Sequence[Evidence]) -> str:
    """What an answer comes to: its last calculation, its one new figure, or its words."""
    if results := [value for call in calls if call.tool == "calc" and (value := value_of(call))]:
        return results[-1]
    queried = [value for call in calls if call.tool == "query" and (value := value_of(call))]
    for value in reversed(queried):  # The answer may round it.
        exact = numbers(value)
        if any(_ROUNDING.quantize(own, n) == n for own in exact for n in numbers(answer)):
            return value
    words = re.sub(r"\S+\.\w+(?::\d+|, (?:page|paragraph|line) \d+)", "", answer)
    asked = numbers(question)
    new = {figure.value for figure in figures(words) if abs(figure.number) not in asked}
    names = set(terms(" ".join(re.findall(r"\b[A-Z][a-z]+", words)))) - set(terms(question))
    return new.pop() if len(new) == 1 and not names and re.search(r"\d", words) else answer


def _typed(value: str) -> str | int | float:
    if re.fullmatch(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", value):
        number = Decimal(value)
    elif (figure := cell_figure(value)) and not re.search(r"[A-Za-z ']|^0\d", value):
        number = figure.number
    else:
        return value
    if number == number.to_integral_value():
        return int(number)
    return float(number) if abs(number.adjusted()) < 300 else value
