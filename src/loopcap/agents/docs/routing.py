"""For a small model: whether code can answer a question, and if not, what to ask the model for."""

import re
from collections.abc import Sequence

from loopcap.agents.docs.asking import read_query
from loopcap.agents.docs.excerpts import is_about
from loopcap.agents.docs.figures import figures
from loopcap.agents.docs.formulas import Find, Formula, matches, rate_formula, read_formula
from loopcap.agents.docs.margins import is_askew, margin_formula, unreadable_column
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.wording import DIFFERENCES, LAST_YEARS, OPERATIONS, QUOTIENTS
from loopcap.agents.docs.words import terms

MAX_CHARACTERS = 400
_SURE_CELL = 0.75
_WANTS_REASON = re.compile(
    r"(?i)^\W*(?:why|who|whose|where|explain|describe)\b|\b(?:reasons?|caused?|led to|drove)\b"
)
_WANTS_WORDS = re.compile(
    rf"{_WANTS_REASON.pattern}|^\W*(?:(?:in|for|to|by|from) )?(?:which(?! year)|is|was|did|does"
    r"|how (?:is|are|was|were|do|does)"
    r"|what (?:does|do|did) .* (?:mean|include|represent|consist|comprise|relate|refer))\b"
)
_GOES_ON = re.compile(
    r"(?i)\b(?:then|(?<!many )times|plus|multipl(?:y|ied)|twice|doubled?|half of"
    r"|and (?:what|how))\b"
)
_SPANS = re.compile(r"(?i)\w+ months|\ball (?:the )?\w+ \w+s\b|\d{4}[/-]\d+")
_COMBINES = re.compile(
    r"(?i)\b(?:add|subtract|multiply|divide|plus|minus|times|ratio|product of|total of"
    r"|how (?:much|many) (?:more|less|fewer|\w+er) .*than)\b"
)


def formula_for(question: str, find: Find) -> Formula | None:
    """How to answer with no model: by plain arithmetic, by a formula, or from one table cell."""
    if (
        len(question) > MAX_CHARACTERS
        or _WANTS_REASON.search(question)
        or _GOES_ON.search(question)
    ):
        return None
    bare = re.sub(r"(?i)^(?:what(?: is|'s)|how much is|calculate|compute) |[?=. ]+$", "", question)
    if re.fullmatch(r"[^\w{}]*\d(?:\d|[^\w{}])*", bare) and re.search(r".[-+*/^]", bare):
        return Formula([], bare)
    if len(_amounts(question)) == 1 and (formula := rate_formula(question, find)):
        return formula
    formula = margin_formula(question, find) or read_formula(question, find)
    if not (formula := formula or _one_cell(question, find)):
        return unreadable_column(question, find)
    facts = [find(query)[0] for query in formula.queries]
    if is_askew(facts):
        return None
    if _brings_numbers(question, [fact.passage for fact in facts]):
        return None  # The formula has no place for them, so it would answer another question.
    scales = {fact.figure.scale for fact in facts}
    if (
        len(scales) == 1
        and formula.calculates
        and not formula.unit
        and "/ {" not in formula.template
    ):
        return formula._replace(unit=scales.pop())
    return formula


def _one_cell(question: str, find: Find) -> Formula | None:
    facts = [] if _WANTS_WORDS.search(question) else find(question)
    if not facts or not facts[0].cell or facts[0].score < _SURE_CELL:
        return None
    marks = {term for mark in OPERATIONS.finditer(question) for term in terms(mark[0])}
    headings = set(terms(f"{facts[0].passage.row} {facts[0].cell.column}"))
    compares = any(matches([*QUOTIENTS, *DIFFERENCES], question))
    if marks - headings or (compares and not read_query(question).words <= headings):
        return None
    return Formula([question], "each", "%" * (facts[0].figure.kind == "percent"))


def asks_for_arithmetic(question: str, pieces: Sequence[Passage]) -> bool:
    """Whether a question that has no known formula still needs a calculation on these pieces."""
    text, stated = question[:MAX_CHARACTERS], " ".join(piece.text for piece in pieces)
    if _WANTS_WORDS.search(text) or not _amounts(stated):
        return False
    asking, held = read_query(_GOES_ON.sub("", OPERATIONS.sub("", text))), set(terms(stated))
    if sum(not asking.closeness(word, held) for word in asking.words) > len(asking.words) / 4:
        return False
    if _brings_numbers(text, pieces) and re.search(r"(?i)\bhow (?:many|much)\b|\bcost\b", text):
        return True
    marked = OPERATIONS.search(text) or _GOES_ON.search(text)
    in_tables = any(" | " in piece.text for piece in pieces)
    return in_tables and bool(marked or any(matches([*QUOTIENTS, *DIFFERENCES], text)))


def can_quote(question: str, piece: Passage) -> bool:
    """Whether a piece may hold the answer. Shown one on another subject, a model quotes it."""
    asking, held = read_query(question), set(terms(piece.text))
    wanted = asking.words | asking.names - {*asking.years}
    if " | " in piece.text:
        if any(matches(QUOTIENTS, question)) and not re.search(r"(?i)%|percent|ratio", piece.text):
            return False
        return is_about(question, [piece]) and bool(wanted & held or not wanted)
    # Prose may say it in other words, unless it was found for its year alone.
    is_near = any(asking.closeness(word, held) for word in wanted)
    return is_near or not wanted or held.isdisjoint(asking.years)


def combines_numbers(task: str) -> bool:
    """Whether a task asks for arithmetic on what its steps find."""
    return bool(OPERATIONS.search(task) or _COMBINES.search(task))


def is_one_question(task: str) -> bool:
    """Whether a task is a single question that words from the text can answer."""
    is_question = re.fullmatch(r"(?i)(?:wh|how|in wh)[^?;]*\??", task)
    return bool(is_question) and not (
        _GOES_ON.search(task) or _amounts(task) or OPERATIONS.search(task)
    )


def _amounts(text: str) -> set[str]:
    return {figure.value for figure in figures(text) if figure.kind != "year"} - {"1"}


def _brings_numbers(question: str, pieces: Sequence[Passage]) -> bool:
    """Whether the question has amounts of its own, as in "What do 3 tickets cost?"."""
    own = _amounts(_SPANS.sub("", LAST_YEARS.sub("", question)))
    labels = " ".join(
        f"{p.row} {p.group} {[cell.column for cell in p.cells]}" if p.cells else p.text
        for p in pieces
    )
    return bool(own - _amounts(labels))
