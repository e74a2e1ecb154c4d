"""How an excerpt is shown to a small model, and the form of its reply."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from loopcap.agents.docs.arithmetic import calc
from loopcap.agents.docs.figures import CURRENCY
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.tables.outlines import ColumnOutline, TableOutline
from loopcap.errors import UsageError
from loopcap.text import grammar_literal

NOT_STATED = "Not stated"
SUMMARY = "Summary"

RESTATED = 'root ::= "Question: " [^\\n]{3,400}'
YES_OR_NO = 'root ::= "Yes" | "No"'
CHANGE_OR_SIZE = 'root ::= "Change" | "Size"'
VERDICT = 'root ::= "Notes: " [^\\n]{1,400} "\\nAnswer: " [^\\n]{2,200}'
_WORKING = re.compile(r"([-(\d][-(\d,.%)]*(?: [-+*/] [-(\d,.%)]+)+) [=\u2248] (-?[\d,.]*\d)")
_ARITHMETIC = r"""
formula ::= term (" " [-+*/] " " term){0,24} (" ** " number)?
term ::= number "%"? | "(" formula ")"
number ::= "-"? [0-9]{1,15} ("," [0-9]{3}){0,4} ("." [0-9]{1,9})?
relation ::= " " ([<>] "="? | "!"? "=") " "
line ::= [^\n]{1,400}"""
# The grammar takes more than a query can do, and any name or value. Were the model held to what
# can be answered, it would write the nearest such query, and get a sure answer to the wrong one.
_SQL = r"""
sql ::= select | "SELECT "? sums (relation sums)?
sums ::= summand (" " [-+*/] " " summand){0,6}
summand ::= number | "(" select ")" | "(" sums ")"
select ::= "SELECT " "DISTINCT "? ("*" | item (", " item){0,5}) " FROM " table where? group? rank?
item ::= part (" " [-+*/] " " part){0,12}
part ::= column | period | figure | number | "(" item ")" | "(" select ")"
period ::= ("MONTH" | "YEAR") "(" column ")"
figure ::= "COUNT(*)" | function "(" "DISTINCT "? item ")"
function ::= "SUM" | "AVG" | "MEDIAN" | "MIN" | "MAX" | "COUNT"
where ::= " WHERE " test ((" AND " | " OR ") test){0,6}
test ::= item (relation (text | item) | " NOT"? (" LIKE " text | among | between) | blank) | either
either ::= "(" test (" OR " test){1,6} ")"
among ::= " IN (" value (", " value){0,12} ")"
between ::= " BETWEEN " value " AND " value
blank ::= " IS " "NOT "? "NULL"
group ::= " GROUP BY " (column | period) (", " column)? (" HAVING " test)?
rank ::= (" ORDER BY " item (" ASC" | " DESC")?)? (" LIMIT " [1-9] [0-9]?)?
value ::= text | number
text ::= "'" ([^'\n{}] | "''"){0,100} "'"
other ::= ["] [^"\n{}]{1,200} ["]
"""


def grammar(tables: Sequence[TableOutline], *, may_copy: bool, may_calculate: bool) -> str:
    """Hold a reply to notes and one call."""
    calls = [f'"{SUMMARY}"', f'"{NOT_STATED}"']
    calls += ['"Answer: " line'] * may_copy + ['"SQL: " sql'] * bool(tables)
    calls += ['"Calc: " formula (" " [<>] "="? " " formula)?'] * may_calculate
    rules = [f'root ::= "Notes: " line "\\n" ({" | ".join(calls)})', _ARITHMETIC]
    if tables:
        columns = dict.fromkeys(_name(column.name) for table in tables for column in table.columns)
        rules += [_SQL, f"column ::= {' | '.join(map(grammar_literal, columns))} | other"]
        rules.append(f"table ::= {' | '.join(grammar_literal(_name(t.name)) for t in tables)}")
    return "\n".join(rules)


def parts(reply: str) -> tuple[str, str, str]:
    """Return a reply's notes, the kind of call that it really is, and the call."""
    notes, _, call = reply.removeprefix("Notes: ").rpartition("\n")
    kind, _, text = call.partition(": ")
    if kind == "Answer" and (working := _working_in(text)):
        return notes, "Calc", working
    if kind == "SQL" and "SELECT" not in text:
        kind = "Calc"
    if kind == "Calc" and re.fullmatch(r"-?[\d,.]+%?", text):  # It works nothing out.
        kind = "Answer"
    return notes, kind, text


def _working_in(answer: str) -> str:
    """Return the arithmetic of "$9 - $7 = $2". Far from its result, it is not what was meant."""
    if found := _WORKING.match(re.sub(CURRENCY, "", answer)):
        with suppress(UsageError):
            exact, stated = calc(found[1]), calc(found[2])
            return found[1] if abs(exact - stated) <= abs(exact) / 10 else ""
    return ""


def shown(question: str, passages: Sequence[Passage], tables: Sequence[TableOutline] = ()) -> str:
    lines = []
    for (name, heading), group in groupby(passages, lambda p: (p.name, p.heading)):
        lines.append(f"Text ({heading or name}): " + "\n".join(map(_flat, group)))
    for table in tables:
        about = table.about and f" ({table.about})"
        lines.append(f"Table {_name(table.name)}{about}: {'; '.join(map(_column, table.columns))}")
    return "\n".join([*(lines or ["Text: (none found)"]), f"Question: {question}"])


def _flat(passage: Passage) -> str:
    """Put a passage on one line, and a minus in place of the brackets that accounts use."""
    text = " ".join(passage.text.split())
    loss = r"(?<=: )([$€£] ?)?\( ?([$€£]?[\d,.]+ ?%?) ?\)"
    return re.sub(loss, r"-\1\2", text) if passage.is_row else text


def _column(column: ColumnOutline) -> str:
    if column.kind != "text":
        return f"{_name(column.name)} {column.kind} {' to '.join(column.values)}".rstrip()
    values = ["'{}'".format(value.replace("'", "''")) for value in column.values]
    return f"{_name(column.name)} {', '.join(values + ['...'] * column.has_more)}"


def _name(text: str) -> str:
    return '"{}"'.format(text.replace('"', "'"))
