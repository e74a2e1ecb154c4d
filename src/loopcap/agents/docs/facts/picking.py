"""Picking the number that was asked for, from prose or from a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from loopcap.agents.docs.facts.wanted import MOVEMENT, Asking, kindred, read_query
from loopcap.agents.docs.figures import MONTH, SCALES, YEAR, Figure, cell_figure, figures
from loopcap.agents.docs.index import context
from loopcap.agents.docs.passages import Cell, Passage
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.words import WORD, sentences, terms, word_terms
from loopcap.errors import UsageError
from loopcap.text import brief

_PASSAGES = 30
_FIGURES_PER_SENTENCE = 40
_BREAK = re.compile(
    r"[,:\n]|\b(?:and|while|but|whereas|compared|versus|(?<!dates )from|than|then|after|before)\b"
)
_REFERS_BACK = re.compile(
    r"(?:[^,]{0,30}, )?(?:(?i:its?|they|their|he|his|she|her)|Th(?:is|e) [a-z]+)\b"
)
_NAME = re.compile(rf"\b(?!{MONTH})[A-Z][\w-]*")
_ASIDE = r", (?:the|an?|which|who|its)\b[^,]*"
_RELATES = re.compile(
    r"(?i)\b(?:after|before|than|unlike|like|(?:based|builds?|built) on|uses?|using|replac\w+"
    r"|(?:successor|predecessor|sequel) (?:to|of)) (?:the )?$"
)
_MOVED_BY = re.compile(
    r"(?i)\b(?:(?:in|de)creased?|grew|rose|fell|declined?|up|down)(?: by| of)? $"
)
_NOISE = re.compile(rf"{MONTH}\.? ?\d\d?\b|\b\d\d? {MONTH}|\(\w\)|(?<=[a-z]{{4}})\d\b")
_DATING = "year years ended ending fiscal as at for million thousand dollars total amount"


class Fact(NamedTuple):
    """A figure and the sentence or table row that states it."""

    figure: Figure
    passage: Passage
    score: float
    missing: frozenset[str]  # The query's words that its source does not account for.
    cell: Cell | None = None

    @property
    def year(self) -> str:
        """The year that a table cell belongs to."""
        places = (self.cell.column, self.passage.row, self.passage.group) if self.cell else ()
        return next((years[-1] for text in places if (years := _years(text))), "")


def find_number(retriever: Retriever, query: str) -> Fact | None:
    """Give the figure that answers a query. Raise UsageError if the best one leaves a doubt."""
    facts = _find_facts(retriever, query)
    if rivals := _tied_rows(facts or _find_facts(retriever, query, any_row=True)):
        raise UsageError(
            f"I can't tell from one row: several rows of {rivals[0].passage.name} fit "
            f"{brief(query, 200)!r}. Name one row, or ask in words for a sum or a mean."
        )
    if facts and (best := facts[0]).missing:
        words = [word for word in WORD.findall(query) if best.missing & {*word_terms(word)}]
        raise UsageError(
            f"I can't tell: the nearest figure, at {best.passage.source}, comes with no word of "
            f"{brief(' '.join(words), 100)!r}. Use its own words: {brief(best.passage.text, 200)}"
        )
    return facts[0] if facts else None


def _find_facts(retriever: Retriever, query: str, *, any_row: bool = False) -> list[Fact]:
    """The figures that could answer a query, best first; none if no source is about it."""
    asking = replace(read_query(query), any_row=any_row)
    passages = retriever._candidates(asking.weights, _PASSAGES)
    if like := [other for term in asking.words for other in sorted(kindred(term))]:
        passages += retriever._candidates([*asking.weights, *like], _PASSAGES // 3)
    facts = rank(asking, list(dict.fromkeys(passages)))
    return [fact._replace(figure=_in_scale(fact.figure, asking.scale)) for fact in facts]


def _tied_rows(facts: Sequence[Fact]) -> list[Fact]:
    """The other rows of the best fact's table that fit as well, and hold another figure."""

    def standing(fact: Fact) -> tuple[object, ...]:
        table = (fact.passage.name, fact.passage.heading, fact.passage.group)
        return *table, fact.cell and fact.cell.column, round(fact.score, 3), fact.year

    return [
        fact
        for fact in facts[1:]
        if fact.cell and standing(fact) == standing(facts[0])
        if fact.figure.number != facts[0].figure.number
    ]


def rank(asking: Asking, passages: Sequence[Passage]) -> list[Fact]:
    facts: list[Fact] = []
    for passage in passages:
        if passage.cells:
            prose = [p.text for p in passages if p.name == passage.name and not p.cells]
            facts += _in_row(asking, passage, set(terms(" ".join(prose))))
        else:
            facts += _in_prose(asking, passage)
    # Among equals, the latest year is the one meant.
    return sorted(facts, key=lambda fact: (round(fact.score, 3), fact.year), reverse=True)


def _in_scale(figure: Figure, scale: str) -> Figure:
    if not (scale and figure.scale):
        return figure
    return figure._replace(
        number=figure.number.scaleb(SCALES[figure.scale] - SCALES[scale]), scale=""
    )


def _years(text: str) -> list[str]:
    return [term for term in terms(text) if YEAR.fullmatch(term)]


def _is_about(asking: Asking, found: dict[str, float]) -> bool:
    """Whether enough of the query is there for the figure to be a candidate."""
    if not all(found[name] for name in asking.names) or not any(found.values()):
        return False
    if asking.kind == "year" and asking.names:
        return all(found[verb] for verb in asking.verbs)
    return not asking.words or len(_missing(asking, found)) < len(asking.words) / 2


def _missing(asking: Asking, found: dict[str, float]) -> frozenset[str]:
    return frozenset(word for word in asking.words if not found[word])


def _share(asking: Asking, found: dict[str, float]) -> float:
    return sum(w * found[term] for term, w in asking.weights.items()) / sum(asking.weights.values())


def _in_row(asking: Asking, passage: Passage, nearby: set[str]) -> Iterator[Fact]:
    values = {cell: _cell_value(asking, cell) for cell in passage.cells}
    labels = [
        c.text for c, f in values.items() if not f or f.kind == "year" or not cell_figure(c.text)
    ]
    row = set(terms(" ".join([passage.row, *labels])))
    group, headings = set(terms(passage.group)), set(context(passage))
    others = {term for cell in passage.cells for term in terms(cell.column)}
    for cell, figure in values.items():
        column = set(terms(cell.column))
        dated = {term for term in row | column if YEAR.fullmatch(term)}
        if not figure or (dated and asking.years and dated.isdisjoint(asking.years)):
            continue
        scopes = [(row | column, 1), (group, 0.8), (headings, 0.6), (nearby - others, 0.4)]
        found = {
            term: max(asking.closeness(term, held) * worth for held, worth in scopes)
            for term in asking.weights
        }
        named = any(found[term] > 0.6 for term in asking.words | asking.names - {*asking.years})
        if _is_about(asking, found) and (named or asking.any_row or passage.row == "Total"):
            # A cell whose headings hold every word is surer than any sentence.
            whole = all(found[term] >= 0.8 for term in asking.words | asking.names)
            score = _share(asking, found) + (0.2 if whole else 0.1)
            fact = Fact(figure, passage, score, _missing(asking, found), cell)
            yield fact._replace(score=fact.score - _misfit(asking, fact, cell))


def _cell_value(asking: Asking, cell: Cell) -> Figure | None:
    figure = cell_figure(cell.text)
    if asking.kind == "year":
        text = re.sub(r"^\d\d?\.\d\d?\.", "", cell.text)
        return next((f for f in figures(text) if f.kind == "year"), None)
    if figure:
        return figure
    inside = [] if cell.text.startswith("#") else list(figures(cell.text))  # As in #DIV/0!
    return inside[0] if len(inside) == 1 and inside[0].kind != "year" else None


def _misfit(asking: Asking, fact: Fact, cell: Cell) -> float:
    """How much of a cell's headings the query does not ask for."""

    def unasked(text: str) -> float:
        held = set(terms(_NOISE.sub("", text))) - {*_years(text), *terms(_DATING)}
        extra = len(held - asking.weights.keys())
        return extra / len(held) * 0.8 + min(extra, 10) * 0.02 if held else 0

    misfit = 0.35 * unasked(fact.passage.row) + 0.12 * unasked(cell.column)
    misfit += 0.02 * unasked(fact.passage.group)
    if MOVEMENT.search(cell.column) and not asking.movement:
        misfit += 0.15
    if (fact.figure.kind == "percent" or "%" in cell.column) and asking.kind != "percent":
        misfit += 0.08
    if asking.years and fact.year != asking.years[-1]:
        misfit += 0.05
    return misfit


def _in_prose(asking: Asking, passage: Passage) -> Iterator[Fact]:
    earlier: set[str] = set()
    headings = set(context(passage))
    for offset, sentence in sentences(passage.text):
        words = list(WORD.finditer(sentence))
        outside = _inherited(asking, sentence, earlier, headings)
        stated = [figure for figure in figures(sentence) if _is_of_kind(asking, sentence, figure)]
        mentions = [
            (word, term, like)
            for word in words
            for term in asking.weights
            if (like := asking.closeness(term, word_terms(word[0])))
        ]
        for figure in stated[:_FIGURES_PER_SENTENCE]:
            found = dict(outside)
            for word, term, like in mentions[:_FIGURES_PER_SENTENCE]:
                subject = term in asking.names and asking.kind != "year" and not term.isdigit()
                found[term] = max(found[term], like * _nearness(word, figure, stated, subject))
            if _is_about(asking, found):
                score = _share(asking, found) + _fit(asking, sentence, figure, stated)
                source = passage.part(offset + figure.start, sentence)
                yield Fact(figure, source, score, _missing(asking, found))
        held = {term for word in words for term in word_terms(word[0])}
        earlier = (
            earlier | held
            if _REFERS_BACK.match(sentence) or not _NAME.search(sentence, 1)
            else held
        )


def _is_of_kind(asking: Asking, sentence: str, figure: Figure) -> bool:
    if asking.kind == "year" or figure.kind != "year":
        return (figure.kind == "year") == (asking.kind == "year")
    return bool(re.search(r"(?:\b(?:is|was|are|were|equals)|[:=]) $", sentence[: figure.start]))


def _inherited(
    asking: Asking, sentence: str, earlier: set[str], headings: set[str]
) -> dict[str, float]:
    """How far a sentence is about each term through its headings and the sentences before it."""
    refers = bool(_REFERS_BACK.match(sentence))
    others = set(terms(" ".join(_NAME.findall(sentence)))) - asking.weights.keys()
    found = {}
    for term in asking.weights:
        carried = 0.8 if refers else 0.4 if term in asking.names and not others else 0
        found[term] = max(
            asking.closeness(term, earlier) * carried, asking.closeness(term, headings) * 0.6
        )
    if _years(sentence):  # A sentence with its own year is not about an earlier one.
        found |= dict.fromkeys(asking.years, 0.0)
    return found


def _nearness(word: re.Match[str], figure: Figure, rivals: list[Figure], subject: bool) -> float:
    """At most 1. Words, clauses and rival figures between a word and a figure part them."""
    sentence, leads = word.string, word.end() <= figure.start
    low, high = (word.end(), figure.start) if leads else (figure.end, word.start())
    between, before = sentence[low:high], sentence[: word.start()]
    aside = re.search(rf"(?:{_ASIDE}|\([^()]*)$", before) and re.search("[,)]", between)
    crossed = sum(low <= rival.start < high for rival in rivals)
    if leads:  # An aside does not part a subject from its verb.
        whole, between = between, re.sub(rf"{_ASIDE},|\([^()]*\)", "", between)
        crossed = min(crossed, sum(1 for _ in figures(between))) if whole != between else crossed
    distance = 0.04 * len(between.split()) + 0.5 * len(_BREAK.findall(between))
    distance += 0.7 * crossed + 1.5 * between.count(";") + 0.1 * (not leads)
    if subject and leads and not _NAME.search(re.sub(r"^(?: [A-Z]\w+)+", "", between)):
        distance *= 0.2  # "The tower is 330 m tall and weighs 10,100 t" is all about the tower.
    in_passing = aside or (word[0][0].isupper() and _RELATES.search(before[-30:]))
    return (0.5 + 0.5 / (1 + distance)) * (0.6 if in_passing else 1)


def _fit(asking: Asking, sentence: str, figure: Figure, stated: list[Figure]) -> float:
    """What a figure's own form and its next words say for it or against it."""
    before, after = sentence[: figure.start], sentence[figure.end :]
    counted = terms(
        " ".join(re.split(r"[,.;]|\b(?:in|is|and|of|per|to|an?)\b", after)[0].split()[:3])
    )
    fit = 0.0
    lead = terms(" ".join(before.split()[-2:]))
    if asking.kind != "year" and any(asking.closeness(word, lead[-1:]) for word in asking.words):
        fit += 0.08
    if asking.unit and asking.closeness(asking.unit, counted[:2]):
        fit += 0.25
    elif asking.unit and counted and counted[0] in asking.weights:
        fit -= 0.15  # It counts something else that the query names.
    if asking.kind != "year":
        fit += 0.1 if figure.kind == asking.kind else -0.1 if figure.kind == "percent" else 0
    if figure.value in asking.numbers:
        fit -= 0.4
    elif figure.value == "1" and len(stated) > 1:
        fit -= 0.3  # "One kilobyte is 1024 bytes."
    if re.search(r"(?i)\b(?:note|table|figure|section|page|version|chapter|no\.) $", before):
        fit -= 0.3
    if _MOVED_BY.search(before):
        fit += 0.1 if asking.movement else -0.2
    if "respectively" in sentence:
        fit += 0.1 if _is_respective(asking, sentence, figure, stated) else -0.3
    elif asking.years and asking.kind != "year":
        own = _years(f"{_BREAK.split(before)[-1]} {_BREAK.split(after)[0]}")
        fit -= 0.4 * bool(own and set(own).isdisjoint(asking.years))
    return fit


def _is_respective(asking: Asking, sentence: str, figure: Figure, stated: list[Figure]) -> bool:
    """Whether a figure has the place in its list that the thing asked about has in another."""
    peers = [other for other in stated if other.kind == figure.kind]
    if asking.years and len(years := _years(sentence)) == len(peers):
        return years[peers.index(figure)] in asking.years
    items = re.split(r",? and |, ", sentence[: peers[0].start])[-len(peers) :]
    overlaps = [len((asking.names or asking.words) & set(terms(item))) for item in items]
    return len(items) == len(peers) and overlaps.index(max(overlaps)) == peers.index(figure)
