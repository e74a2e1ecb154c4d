"""Wording what the calls gave."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from loopcap import Evidence
from loopcap.agents.docs.answers import (
    RELATIONS,
    Answer,
    covering,
    found_by,
    numbers,
    rounded,
    value_of,
    with_unit,
    worked,
)
from loopcap.agents.docs.arithmetic import calc
from loopcap.agents.docs.excerpts import pieces_of
from loopcap.agents.docs.figures import SCALES, figures
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.steps import REFERENCE
from loopcap.agents.docs.tables.formulas import is_formula
from loopcap.agents.docs.tables.sql import Program
from loopcap.agents.docs.tools import parsed
from loopcap.agents.docs.words import terms

_MORE_WORDS = 2
_NUMBER = re.compile(r"(?<![{\d])\d[\d,]*(?:\.\d+)?(?![}\d])")


def in_one_scale(expression: str, passages: Sequence[Passage]) -> str:
    """Put back "million" and "billion" if the figures have both, which a model leaves off."""
    scales = _scales(expression, passages)
    return _scaled(expression, scales) if len(set(scales.values())) > 1 else expression


def in_its_words(answer: str, cited: Sequence[Passage]) -> str:
    """Return the shortest stretch of the source that says the same, if it is about as short."""
    if len(cited) != 1 or answer.rstrip(".").casefold() in cited[0].text.casefold():
        return answer
    words, wanted = list(re.finditer(r"(?:per (?=cent\b))?\S+", cited[0].text)), _meanings(answer)
    held = [_meanings(word[0]) for word in words]
    for size in range(1, len(answer.split()) + _MORE_WORDS + 1):
        for start in range(len(words) - size + 1):
            if wanted and wanted <= set().union(*held[start : start + size]):
                stretch = cited[0].text[words[start].start() : words[start + size - 1].end()]
                return stretch.rstrip(".,;:") if _can_replace(answer, stretch) else answer
    return answer


def _can_replace(answer: str, stretch: str) -> bool:
    """Whether a stretch has the answer's figures in their order, and cuts no bracket in two."""
    ours, theirs = ([abs(f.number) for f in figures(text)] for text in (answer, stretch))
    return ours == theirs and stretch.count("(") == stretch.count(")")


def in_context(cited: Sequence[Passage], passages: Sequence[Passage]) -> str:
    """Quote the sources, each after the sentence before it, which may say what "it" is."""
    pieces, shown = list(pieces_of(passages)), []
    for piece in cited:
        before = pieces[: pieces.index(piece)][-1:] if piece in pieces else []
        shown += [*(each for each in before if each.heading == piece.heading), piece]
    heading = cited[0].heading and f"({cited[0].heading}) " if cited else ""
    return (heading or "") + " ".join(piece.text[:400] for piece in dict.fromkeys(shown))


def _meanings(text: str) -> set[object]:
    return {*numbers(text), *(t for t in terms(text) if not numbers(t))}


def in_points(expression: str) -> str:
    """A difference or a mean of percentages is in points, as the text has them: 5% - 4% is 1."""
    terms = re.sub(r"/ \d+$", "", expression)
    is_in_points = "%" in terms and not re.search(r"[*/]|\d(?![\d,.%])", terms)
    return expression.replace("%", "") if is_in_points else ""


def answer_from(
    program: Program,
    had: Mapping[int, Evidence],
    question: str,
    notes: str,
    passages: Sequence[Passage],
) -> Answer:
    sums = [step.args["expression"] for step in program.steps if step.tool == "calc"]
    taken = numbers(REFERENCE.sub("", " ".join(sums))) - numbers(question)
    claim = " ".join(f"{number:f}" for number in taken)
    queried = found_by(call for number, call in had.items() if number != program.totals)
    cited = [*queried, *covering(claim, f"{question} {notes}", passages)]
    calls = [had[number] for number in program.shown]
    if program.relation:
        holds = RELATIONS[program.relation](Decimal(value_of(calls[-1]) or 0), 0)
        verdict = "Yes" if holds else "No"
        return Answer(f"{verdict} ({comparison(calls[-1])})", verdict, cited)
    parts = [_part(call, program.names_only, passages) for call in calls]
    if program.totals and _leaders(totals := had[program.totals]) != _leaders(calls[0]):
        text = f"By single row: {parts[0].text}\nBy total: {_part(totals, False, ()).text}"
        return Answer(text, text, [*cited, *found_by([totals])])
    if len(parts) == 1:
        return parts[0]._replace(cited=cited)
    names = (" of ".join(filter(None, map(c.args.get, ("operation", "column")))) for c in calls)
    text = "\n".join(f"{n}: {p.text}".removeprefix(": ") for n, p in zip(names, parts, strict=True))
    return Answer(text, text, cited)


def comparison(call: Evidence) -> str:
    """Say how two sides compare, from the call that took one from the other."""
    left, _, right = str(call.args["expression"]).removesuffix(")").rpartition(" - (+")
    gap = Decimal(value_of(call) or 0)
    return f"{left} {'is more than' if gap > 0 else 'is less than' if gap else 'equals'} {right}"


def _leaders(call: Evidence) -> list[str]:
    data = parsed(call.result)
    return [next(iter(row.values())) for row in data.get("groups") or data.get("rows", ())]


def _part(call: Evidence, names_only: bool, passages: Sequence[Passage]) -> Answer:
    if call.tool == "calc":
        return Answer(worked(call, _unit(str(call.args["expression"]), passages)), value_of(call))
    data = parsed(call.result)
    if groups := data.get("groups"):
        if not ("order" in call.args or names_only or is_formula(call.args["group_by"])):
            groups = sorted(groups, key=_size, reverse=True)  # It may have been asked which leads.
        rows = [
            [
                g["group"] or "(blank)",
                "" if names_only else with_unit(g["value"], g.get("unit", "")),
            ]
            for g in groups
        ]
    elif "rows" in data:
        named = "show" not in call.args
        rows = [[f"{k}: {v}" if named else rounded(v) for k, v in r.items()] for r in data["rows"]]
    else:
        return Answer(with_unit(data["value"], data.get("unit", "")), data["value"])
    lines = [f"{first} ({', '.join(rest)})" if any(rest) else first for first, *rest in rows]
    text = "; ".join(line or "(blank)" for line in lines)
    is_one = len(rows) == 1 and (groups or "show" in call.args)
    value = rows[0][0] or text if is_one else text
    if groups and is_one and not (names_only or "order" in call.args):
        value = data["value"]
    # The citation may be too long to show all of these.
    cut = [note for note in data.get("notes", ()) if len(rows) > 8]
    return Answer(" ".join([text, *cut]), value)


def _size(group: Mapping[str, str]) -> Decimal:
    return Decimal(group["value"]) if re.fullmatch(r"-?[\d.]+", group["value"]) else Decimal(0)


def _unit(expression: str, passages: Sequence[Passage]) -> str:
    if "/" in expression and re.search(r"\* 100(?:\.0)?(?: /|$)|^100(?:\.0)? \*", expression):
        return "%"
    scales = _scales(expression, passages)
    if len(set(scales.values())) != 1 or not (result := calc(expression)):
        return ""
    scale = next(iter(scales.values()))
    growth = calc(_scaled(expression, scales)) / result
    return scale if round(growth) == 10 ** SCALES[scale] else ""


def _scales(expression: str, passages: Sequence[Passage]) -> dict[str, str]:
    """The scale word that each number of an expression has wherever the text gives it."""
    stated = [figure for passage in passages for figure in figures(passage.text)]
    found = {}
    for written in _NUMBER.findall(expression):
        number = Decimal(written.replace(",", ""))
        scales = {figure.scale for figure in stated if abs(figure.number) == number}
        if len(scales) == 1 and (scale := scales.pop()) and f"{written} {scale}" not in expression:
            found[written] = scale
    return found


def _scaled(expression: str, scales: Mapping[str, str]) -> str:
    return _NUMBER.sub(lambda n: f"{n[0]} {scales.get(n[0], '')}".rstrip(), expression)
