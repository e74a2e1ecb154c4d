"""Wording an answer, with its sources, and the `{value, citations}` that goes with it."""

import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from loopcap.agents.docs.excerpts import best_sentences
from loopcap.agents.docs.figures import cell_figure, figures
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.tools import NOTHING, parsed, passages_in
from loopcap.agents.docs.words import terms
from loopcap.outcome import Ending
from loopcap.store.records import Call
from loopcap.text import brief

NO_ANSWER = f"{NOTHING} that question."
_ROUNDING = Context(prec=5000, rounding=ROUND_HALF_UP)
_SOURCES = ("lookup", "query")
_MAX_CITATIONS = 12


def rounded(value: str) -> str:
    """A result for people to read: a fraction that never ends keeps two decimals or four digits."""
    if not re.fullmatch(r"-?\d+\.\d{11,}", value):
        return value
    number = Decimal(value)
    places = max(2, 3 - number.adjusted())
    return f"{_ROUNDING.quantize(number, Decimal(1).scaleb(-places)):f}"


def worked(call: Call, unit: str = "") -> str:
    """A calculation's result, with its working."""
    result = f"{rounded(value_of(call) or '')} {unit}".replace(" %", "%").rstrip()
    return f"{result} ({brief(str(call.args['expression']), 200)})"


def ending(answer: str, value: str | None, cited: Sequence[Passage]) -> Ending:
    """An answer with its sources under it. A value that is only a figure becomes a number."""
    lines = dict.fromkeys(f"[{passage.source}] {brief(passage.text, 400)}" for passage in cited)
    citations = [
        {"file": p.name, "line": p.line, "page": p.page, "paragraph": p.paragraph, "text": p.text}
        for p in dict.fromkeys(cited)
    ]
    return Ending(
        status="answered",
        answer="\n\n".join(filter(None, [answer, "\n".join(lines)])),
        output={"value": value and _typed(value), "citations": citations},
    )


def quoted(words: str, question: str, found: Sequence[Passage]) -> Ending:
    """An answer that was copied from a passage, with the sentence that it came from."""
    if words == NO_ANSWER:
        return ending(words, None, [])
    pieces = best_sentences(question, found)
    return ending(words, words, [p for p in pieces if words in " ".join(p.text.split())][:1])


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


def value_of(call: Call) -> str | None:
    return parsed(call.result).get("value") if call.state == "done" else None


def found_by(calls: Iterable[Call]) -> list[Passage]:
    done = (call for call in calls if call.tool in _SOURCES and call.state == "done")
    return list(dict.fromkeys(passage for call in done for passage in passages_in(call.result)))


def supporting(answer: str, calls: Sequence[Call]) -> list[Passage]:
    """From each lookup, the sentence or row that a model's answer and its sums most draw on."""
    sums = " ".join(str(call.args.get("expression")) for call in calls if call.tool == "calc")
    used = _numbers(sums or answer)
    cited = found_by(call for call in calls if call.tool == "query")
    for call in (call for call in calls if call.tool == "lookup"):
        pieces = best_sentences(f"{call.args.get('query')} {answer}", found_by([call]))
        unseen = set(used)
        chosen = []
        for piece in pieces:
            if unseen & _numbers(piece.text):
                unseen -= _numbers(piece.text)
                chosen.append(piece)
        cited += chosen or [p for p in pieces[:1] if {*terms(p.text)} & {*terms(answer)}]
    return list(dict.fromkeys(cited))[:_MAX_CITATIONS]


def value_in(answer: str, question: str, calls: Sequence[Call]) -> str:
    """What a model's answer comes to: its last calculation, its one new figure, or its words."""
    if results := [value for call in calls if call.tool == "calc" and (value := value_of(call))]:
        return results[-1]
    queried = [value for call in calls if call.tool == "query" and (value := value_of(call))]
    for value in reversed(queried):  # The answer may round it.
        if any(_ROUNDING.quantize(Decimal(value).copy_abs(), n) == n for n in _numbers(answer)):
            return value
    words = re.sub(r"\S+\.\w+(?::\d+|, (?:page|paragraph|line) \d+)", "", answer)
    asked = _numbers(question)
    new = {f.value for f in figures(words) if abs(f.number) not in asked}
    wants_figure = not re.match(
        r"(?i)\W*(?:who|where|why|which(?! year)|how (?!m|l|t|o))", question
    )
    return new.pop() if len(new) == 1 and wants_figure and re.search(r"\d", words) else answer


def _numbers(text: str) -> set[Decimal]:
    return {abs(figure.number) for figure in figures(text)}
