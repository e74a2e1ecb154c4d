"""Reading the usual calculations from a question's wording: a change, an average, a share.

A small model chooses the wrong formula more often than not, so code chooses when it can.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from loopcap.agents.docs.arithmetic import calc
from loopcap.agents.docs.asking import read_query
from loopcap.agents.docs.figures import SPELLED, YEAR
from loopcap.agents.docs.picking import Fact
from loopcap.agents.docs.wording import (
    BETWEEN,
    COUNTED,
    DIFFERENCES,
    EXTREME,
    INTERVALS,
    LAST_YEARS,
    MAX_OPERANDS,
    MOVE,
    OPERATIONS,
    PERCENT,
    PRICED,
    QUOTIENTS,
    RELATIVE,
    latest_first,
    periods_in,
    periods_through,
    subject_of,
)
from loopcap.agents.docs.words import terms

Find = Callable[..., list[Fact]]  # `find_facts`, on one retriever

_SURE = 0.7  # The score of a figure in prose that is safe to calculate with.


class Formula(NamedTuple):
    """Queries for numbers, and arithmetic with a `{0}` for each; or else `max`, `min` or `each`."""

    queries: list[str]
    template: str
    unit: str = ""
    labels: Sequence[str] = ()  # for `max` and `min`: what each number is of, if not a period

    @property
    def calculates(self) -> bool:
        return self.template not in ("max", "min", "each")

    def answer(self, values: list[str]) -> str:
        """The answer if there is no arithmetic: the figures, or what has the extreme one."""
        if choose := {"max": max, "min": min}.get(self.template):
            place = values.index(choose(values, key=calc))
            return self.labels[place] if self.labels else periods_in(self.queries[place])[-1]
        if len(values) == 1:
            return values[0] + self.unit
        return "; ".join(
            f"{periods_in(q)[-1]}: {v}" for q, v in zip(self.queries, values, strict=True)
        )

    def expression(self, values: list[str]) -> str:
        plain = (value.removesuffix(f" {self.unit}") for value in values)
        return self.template.format(*(f"({v})" if v.startswith("-") else v for v in plain))


def read_formula(question: str, find: Find) -> Formula | None:
    """The first reading of the question for which the documents hold every number."""
    text = " ".join(question.split()).rstrip("?. ")
    if _is_stated(text, find):
        return None
    for reader in (_intervals, _extremes, _quotients, _differences, _operations):
        for formula in reader(text, find):
            found = [find(query) for query in formula.queries[: MAX_OPERANDS + 1]]
            if len(found) <= MAX_OPERANDS and all(found) and _belong([f[0] for f in found]):
                return formula
    return None


def _belong(facts: list[Fact]) -> bool:
    """Whether these are different figures of one sort, and surely the ones asked for."""
    if len({(fact.passage, fact.figure, fact.cell) for fact in facts}) < len(facts):
        return False
    if all(fact.cell for fact in facts) or all(fact.figure.kind == "year" for fact in facts):
        return True
    sorts = {(bool(fact.cell), fact.figure.kind == "percent") for fact in facts}
    return len(sorts) == 1 and all(fact.score >= _SURE for fact in facts)


def _is_stated(text: str, find: Find) -> bool:
    """Whether a source has the very thing, as a table may have "average revenue per user"."""
    if not (facts := find(text)):
        return False
    asking, (figure, passage, score, cell) = read_query(text), facts[0]
    marks = {term for mark in OPERATIONS.finditer(text) for term in terms(mark[0])}
    if not cell and asking.movement:
        moved = re.search(rf"(?i)(?:{MOVE})(?: by)? $", passage.text[: figure.start])
        return bool(moved) and text.lower().startswith("how much") and figure.kind != "percent"
    if not cell:
        return figure.kind == asking.kind == "percent" and score >= _SURE and not marks
    own = terms(f"{passage.row} {cell.column}")
    held = {*own, *terms(passage.group)}
    return len(periods_in(text)) < 2 and marks <= {*own} and asking.words <= held


def matches(patterns: list[str], text: str) -> Iterator[dict[str, str]]:
    for pattern in patterns:
        if found := re.search(pattern, text, re.IGNORECASE):
            yield {"both": "", **found.groupdict()}


def _intervals(text: str, find: Find) -> Iterator[Formula]:
    for parts in matches(INTERVALS, text):
        ends = [parts["a"], parts["b"]]
        queries = [f"year {end}" for end in ends if not YEAR.fullmatch(end)]
        facts = [find(query) for query in queries]
        if queries and all(facts):
            years = [(int(end), end) for end in ends if YEAR.fullmatch(end)]
            years += [(int(f[0].figure.number), f"{{{i}}}") for i, f in enumerate(facts)]
            yield Formula(queries, f"{max(years)[1]} - {min(years)[1]}", "years")


def _extremes(text: str, find: Find) -> Iterator[Formula]:
    if found := EXTREME.search(text):
        subject = subject_of(
            re.sub(rf"(?i)\b(?:which|what) (?:fiscal )?year\b|\b{found['how']}\b", "", text)
        )
        periods = periods_through(text) if len(periods_in(text)) > 1 else _years_of(subject, find)
        if len(periods) > 1:
            low = re.match("(?i)low|small|least", found["how"])
            yield Formula([f"{subject} {period}" for period in periods], "min" if low else "max")


def rate_formula(question: str, find: Find) -> Formula | None:
    """A count in the question times a rate in the text: "4 days", and "$45 per day"."""
    if not (count := COUNTED.search(question)) or OPERATIONS.search(question):
        return None
    query = subject_of(PRICED.sub("", question.replace(count[0], count["unit"])))
    for fact in find(query)[:1]:
        rate = re.match(r"(?: \w+)? (?:per|an?|each) (\w+)", fact.passage.text[fact.figure.end :])
        if rate and not fact.cell and terms(rate[1]) == terms(count["unit"]):
            return Formula([query], f"{count['number']} * {{0}}")
    return None


def _quotients(text: str, find: Find) -> Iterator[Formula]:
    if (mark := OPERATIONS.search(text)) and mark["move"]:
        return
    for parts in matches(QUOTIENTS, text):
        percent = re.fullmatch(rf"(?i){PERCENT}|share", parts["how"])
        for pair in _pairs(parts):
            yield Formula(pair, "{0} / {1} * 100", "%") if percent else Formula(pair, "{0} / {1}")


def _differences(text: str, find: Find) -> Iterator[Formula]:
    for parts in matches(DIFFERENCES, text):
        less = parts["how"].lower() in ("less", "fewer", "lower", "smaller", "shorter", "cheaper")
        for pair in _pairs(parts):
            yield Formula(pair, "{1} - {0}" if less else "{0} - {1}")


def _operations(text: str, find: Find) -> Iterator[Formula]:
    periods = periods_in(text)
    mark = OPERATIONS.search(text)
    if not mark:
        if len(periods) > 1 and re.search(r"(?i)\btotal\b", text) and "respectively" not in text:
            yield from _totals(text, "sum", find)
        elif len(periods) > 1:
            yield Formula([f"{subject_of(text)} {period}" for period in periods], "each")
        elif re.search(r"(?i)\btotal\b", text):
            yield from (
                Formula(items, added(items)) for items in _lists(text.replace("total", "", 1))
            )
        return
    rest = f"{text[: mark.start()]} {text[mark.end() :]}"
    if not mark["move"]:
        yield from _totals(rest, str(mark.lastgroup), find)
        return
    if relative := RELATIVE.search(text):
        rest = re.sub(
            rf"(?i){PERCENT}{'|rate' if 'rate' in relative[0] else ''}", "", rest, count=1
        )
    fall = re.fullmatch(r"(?i)decreas\w+|declin\w+|fall|fell|drop\w*", mark[0])
    change = "{1} - {0}" if fall else "{0} - {1}"
    template, unit = (f"({change}) / {{1}} * 100", "%") if relative else (change, "")
    subject = subject_of(rest)
    for parts in matches(BETWEEN, rest):
        sides = [read_query(subject_of(parts[side])) for side in "ab"]
        if all(side.words or side.names for side in sides):
            yield from (Formula(pair, template, unit) for pair in _pairs(parts))
    if len(periods) == 2:
        yield Formula([f"{subject} {period}" for period in latest_first(periods)], template, unit)
    if len(periods) < 2 and not re.search(r"(?i)\bbetween\b|^\W*(?:why|who|where|when)\b", text):
        last = terms(periods[0])[-1] if periods else "9999"
        years = [year for year in _years_of(subject, find) if year <= last][:2]
        if len(years) == 2 and last in (years[0], "9999"):
            yield Formula([f"{subject} {year}" for year in years], template, unit)


def _totals(text: str, operation: str, find: Find) -> Iterator[Formula]:
    last = LAST_YEARS.search(text)
    text = LAST_YEARS.sub("", text)
    subject, periods = subject_of(text), periods_through(text)
    many = last and last[1] and (SPELLED.get(last[1].lower()) or int(last[1]))
    readings = [] if len(periods) > 1 else list(_lists(text))
    for chosen in (
        (periods, periods_in(text)) if periods else [_years_of(subject, find)[: many or None]]
    ):
        readings.append([f"{subject} {period}" for period in chosen])
    for items in readings:
        if len(items) > 1:
            total = added(items)
            yield Formula(items, total if operation == "sum" else f"({total}) / {len(items)}")


def added(items: list[str]) -> str:
    return " + ".join(f"{{{i}}}" for i in range(len(items)))


def _lists(text: str) -> Iterator[list[str]]:
    """The things in "the price of tea, milk and jam in 2024", with and without what they share."""
    when = " ".join(periods_in(text))
    items = [item for item in re.split(r",? and |, ", subject_of(text)) if terms(item)]
    if len(items) > 1:
        if lead := re.fullmatch(r"(.*\w.*) (?:of|for|from|in|do|did) (.+)", items[0]):
            yield [f"{lead[1]} {item} {when}".strip() for item in [lead[2], *items[1:]]]
        yield [f"{item} {when}".strip() for item in items]


def _pairs(parts: dict[str, str]) -> Iterator[list[str]]:
    """Two queries. What only one side says of the period or the subject holds for both."""
    sides = [parts["a"], parts["b"]]
    shared = periods_in(" ".join([parts["both"], *sides]))[:1]
    subjects = [subject_of(f"{parts['both']} {side}") for side in sides]
    whens = [" ".join(periods_in(side) or shared) for side in sides]
    if not terms(subject_of(sides[1])):
        subjects[1] = subjects[0]
    if tail := re.fullmatch(r".+?( (?:for|of|in|from) .+)", subjects[1]):
        yield [f"{subjects[0]}{tail[1]} {whens[0]}".strip(), f"{subjects[1]} {whens[1]}".strip()]
    yield [f"{subject} {when}".strip() for subject, when in zip(subjects, whens, strict=True)]


def _years_of(subject: str, find: Find) -> list[str]:
    """The years, latest first, of the table row or the sentence that is about a subject."""
    facts = find(subject)
    if facts and not facts[0].cell:
        return sorted(set(filter(YEAR.fullmatch, terms(facts[0].passage.text))), reverse=True)
    return sorted({f.year for f in facts if f.year and f.passage == facts[0].passage}, reverse=True)
