"""Questions about a whole row or column of a table, which name none of its cells."""

import re

from loopcap.agents.docs.figures import MONTH
from loopcap.agents.docs.formulas import Find, Formula, added
from loopcap.agents.docs.picking import Fact, tied_rows
from loopcap.agents.docs.wording import MAX_OPERANDS, OPERATIONS, periods_in, subject_of
from loopcap.agents.docs.words import terms

_TOTAL = re.compile(r"(?i)\b(?:total|overall)\b")
_RANKS = re.compile(
    r"(?i)\b(?:which|what) (?P<kind>\w+) .*?\b(?:the )?"
    r"(?P<how>(?:high|larg|great|bigg|low|small|few)est|most|least)\b"
)
_SUMS_UP = re.compile(
    r"(?i)\b(?:total|overall|how many|(?:high|larg|great|bigg|low|small|few)est|most|least)\b"
)
_ALL = re.compile(r"(?i)\b(?:(?:all|every|each|per)(?: the)?(?: \w+)?? \w+s|per \w+|every \w+)\b")
_PART_OF_A_YEAR = re.compile(rf"\b[QH][1-4]\b|{MONTH}")


def margin_formula(question: str, find: Find) -> Formula | None:
    """The sum, average or extreme of a column, or of a row's quarters or months."""
    mark, ranks = OPERATIONS.search(question), _RANKS.search(question)
    if (mark and mark["move"]) or not (mark or ranks or _TOTAL.search(question)):
        return None
    if len(periods := periods_in(question)) > 1:
        return None
    bare = question[ranks.end("kind") :].replace(ranks["how"], "") if ranks else question
    subject = subject_of(_ALL.sub(" ", _TOTAL.sub(" ", OPERATIONS.sub(" ", bare))))
    found = find(" ".join([subject, *periods]).strip(), any_row=bool(terms(subject)))
    facts = [fact for fact in found if fact.cell]
    if ranks:  # "Which region" names the heading above the rows' labels.
        facts = [f for f in facts if set(terms(ranks["kind"])) & set(terms(f.passage.group))]
    line = _line(facts, set(terms(question))) if facts else {}
    queries = [f"{fact.passage.row} {fact.cell.column}" for fact in line.values() if fact.cell]
    if not 1 < len(line) <= MAX_OPERANDS:
        return None
    for query, fact in zip(queries, line.values(), strict=True):
        if [(f.passage, f.cell) for f in find(query)[:1]] != [(fact.passage, fact.cell)]:
            return None
    if ranks:
        low = re.match("(?i)low|small|least|few", ranks["how"])
        return Formula(queries, "min" if low else "max", labels=[*line])
    if any(fact.figure.kind == "percent" for fact in line.values()):
        return None
    is_average = mark and mark["average"]
    return Formula(queries, f"({added(queries)}) / {len(line)}" if is_average else added(queries))


def unreadable_column(question: str, find: Find) -> Formula | None:
    """A lookup that will refuse, if the question sums up a column that a model sees part of."""
    if not (OPERATIONS.search(question) or _SUMS_UP.search(question)):
        return None
    ranks = _RANKS.search(question)
    bare = _SUMS_UP.sub(" ", OPERATIONS.sub(" ", question[ranks.end("kind") if ranks else 0 :]))
    query = " ".join([subject_of(_ALL.sub(" ", bare)), *periods_in(question)]).strip()
    named, facts = find(query), find(query, any_row=True)
    column = [f for f in facts if f.cell and _column_of(f) == _column_of(facts[0])]
    refuses = tied_rows(named) if named else len(column) > 1
    return Formula([query], "each") if refuses else None


def is_askew(facts: list[Fact]) -> bool:
    """Whether two cells of one table share no row and no column, so that one is a wrong pick."""
    if len(facts) != 2 or not all(fact.cell for fact in facts):
        return False
    one, other = facts
    is_apart = one.passage != other.passage and _column_of(one) != _column_of(other)
    return is_apart and _table_of(one) == _table_of(other) and one.year == other.year


def _column_of(fact: Fact) -> tuple[object, ...]:
    return *_table_of(fact), fact.cell and fact.cell.column


def _line(facts: list[Fact], asked: set[str]) -> dict[str, Fact]:
    """The cells meant, by their labels. There are none if the table has its own total."""
    best = facts[0]
    table = [(f, f.cell.column) for f in facts if f.cell and _table_of(f) == _table_of(best)]
    if any(_TOTAL.search(f"{f.passage.row} {column}") for f, column in table):
        return {}
    named = {f.passage.row for f, _ in table if asked & set(terms(f.passage.row))}
    if not named:
        column = table[0][1]
        cells = [f for f, own in table if own == column]
        # A search that other tables crowd may have left out some of this one's rows.
        is_only = len(table) == len(facts)
        is_only &= all(f.score < best.score for f, own in table if own != column)
        rows = {f.passage.row: f for f in sorted(cells, key=lambda f: f.passage.line or 0)}
        # A word that only some rows hold is a filter, which a sum of them all would drop.
        is_only &= len({frozenset(asked & set(terms(f.passage.text))) for f in cells}) == 1
        return rows if is_only and len(rows) == len(cells) else {}
    parts = {column: f for f, column in table if f.passage == best.passage}
    is_split = len(named) == 1 and all(map(_PART_OF_A_YEAR.search, parts))
    in_order = [cell.column for cell in best.passage.cells if cell.column in parts]
    is_one_year = len({fact.year for fact in parts.values()}) == 1
    return {column: parts[column] for column in in_order} if is_split and is_one_year else {}


def _table_of(fact: Fact) -> tuple[object, ...]:
    return fact.passage.name, fact.passage.heading, fact.passage.group
