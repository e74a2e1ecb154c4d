"""What a small model is told. The instructions never change, so it reads them only once."""

import re
from collections.abc import Sequence
from itertools import groupby

from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.tables.outlines import ColumnOutline, TableOutline
from loopcap.text import grammar_literal

NOT_STATED = "Not stated"
SUMMARY = "Summary"

CHOOSE = """\
You answer questions from the user's files, and use no other knowledge. Write a line of notes, \
and then one of these lines:
Answer: a few words copied from the text, or Yes or No
Calc: arithmetic over the figures in the text
SQL: a query, for what needs the rows of a table
Summary
Not stated

Text: The bridge was designed by Maria Okafor and opened in 1962. Cyclists may not use it.
Question: Who designed the bridge, and when did it open?
Notes: designed by Maria Okafor and opened in 1962
Answer: Maria Okafor; 1962
Question: How much did the bridge cost?
Notes: the text gives its designer and year, but no cost
Not stated
Question: Can I ride my bike over it?
Notes: Cyclists may not use it
Answer: No
Question: Is the bridge lit at night?
Notes: the text says nothing of lights
Not stated
Question: What is this page about?
Notes: asks for an overview
Summary

Text: Pears | 2011: 80; 2012: 60
All fruit | 2011: 400; 2012: 500
A crate costs $4. Orders of up to 30 crates go by van. We deliver to Ely, Diss and Holt.
Question: What was the change in pears in 2012 from 2011?
Notes: pears 2012 = 60; pears 2011 = 80
Calc: 60 - 80
Question: What was the percentage change in pears between 2011 and 2012?
Notes: pears 2012 = 60; pears 2011 = 80
Calc: (60 - 80) / 80 * 100
Question: What percentage of all fruit were pears in 2012?
Notes: pears 2012 = 60; all fruit 2012 = 500
Calc: 60 / 500 * 100
Question: How much fruit was there in 2011?
Notes: all fruit 2011 = 400
Answer: 400
Question: What do 3 crates cost?
Notes: crates = 3; cost of a crate = 4
Calc: 3 * 4
Question: Can 45 crates go by van?
Notes: crates = 45; most by van = 30
Calc: 45 <= 30
Question: Which towns do you deliver to?
Notes: We deliver to Ely, Diss and Holt
Answer: Ely, Diss and Holt

Table "trips.csv": "id" number; "date" date 2014-01-03 to 2014-12-30; "driver" 'Ann', 'Bo', ...; \
"van" 'red', 'blue'; "km" number; "rate" number
Question: How far did Bo drive in March?
Notes: add up km, for driver Bo and month March
SQL: SELECT SUM("km") FROM "trips.csv" WHERE "driver" = 'Bo' AND MONTH("date") = '2014-03'
Question: How many trips were over 50 km?
Notes: count rows, for km over 50
SQL: SELECT COUNT(*) FROM "trips.csv" WHERE "km" > 50
Question: Which driver earned the most?
Notes: a driver has many trips, so add up km times rate for each driver
SQL: SELECT "driver" FROM "trips.csv" GROUP BY "driver" ORDER BY SUM("km" * "rate") DESC LIMIT 1
Question: When was the shortest trip?
Notes: the one row with the lowest km
SQL: SELECT "date" FROM "trips.csv" ORDER BY "km" ASC LIMIT 1
Question: How much further did red vans go than blue ones?
Notes: km of red less km of blue
SQL: (SELECT SUM("km") FROM "trips.csv" WHERE "van" = 'red') - \
(SELECT SUM("km") FROM "trips.csv" WHERE "van" = 'blue')
Question: Did Ann ever drive a blue van?
Notes: yes or no: whether there are rows for driver Ann and van blue
SQL: (SELECT COUNT(*) FROM "trips.csv" WHERE "driver" = 'Ann' AND "van" = 'blue') > 0
Question: How much fuel did the vans use?
Notes: no column holds fuel
Not stated"""

AGAIN = "Reply again. Work out any new figure with Calc or SQL, or reply Not stated."

RESTATE = """\
Rewrite the user's last message as a question that can be understood without the earlier one. \
If it already can be, copy it.

Earlier: How far did Bo drive in March?
Reply: 410
Last: and in April?
Question: How far did Bo drive in April?

Earlier: Who designed the bridge?
Reply: Maria Okafor
Last: Where was she born?
Question: Where was Maria Okafor born?

Earlier: How many pears were sold in 2012?
Reply: 60
Last: Which towns do you deliver to?
Question: Which towns do you deliver to?

Earlier: What does a small crate cost?
Reply: $4
Last: what about a large one
Question: What does a large crate cost?"""
RESTATED = 'root ::= "Question: " [^\\n]{3,400}'

SUMMARISE = f"""\
Do what the user asks in at most four plain sentences, using only the text. Keep its figures as \
they are. If the text is not about what the user asks, reply "{NOT_STATED}"."""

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


def grammar(tables: Sequence[TableOutline], *, may_copy: bool) -> str:
    """Hold a reply to notes and one call."""
    calls = ['"Calc: " formula (relation formula)?', f'"{SUMMARY}"', f'"{NOT_STATED}"']
    calls += ['"Answer: " line'] * may_copy + ['"SQL: " sql'] * bool(tables)
    rules = [f'root ::= "Notes: " line "\\n" ({" | ".join(calls)})', _ARITHMETIC]
    if tables:
        columns = dict.fromkeys(_name(column.name) for table in tables for column in table.columns)
        rules += [_SQL, f"column ::= {' | '.join(map(grammar_literal, columns))} | other"]
        rules.append(f"table ::= {' | '.join(grammar_literal(_name(t.name)) for t in tables)}")
    return "\n".join(rules)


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
    return re.sub(loss, r"-\1\2", text) if " | " in text else text


def _column(column: ColumnOutline) -> str:
    if column.kind != "text":
        return f"{_name(column.name)} {column.kind} {' to '.join(column.values)}".rstrip()
    values = ["'{}'".format(value.replace("'", "''")) for value in column.values]
    return f"{_name(column.name)} {', '.join(values + ['...'] * column.has_more)}"


def _name(text: str) -> str:
    return '"{}"'.format(text.replace('"', "'"))
