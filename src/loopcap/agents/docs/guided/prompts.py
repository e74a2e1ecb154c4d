"""What a small model is told. The worked examples never change, so it reads them only once."""

from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.text import brief


class Prompt(NamedTuple):
    instructions: str
    examples: str = ""  # Paragraphs, in which "> " starts the reply.

    @property
    def turns(self) -> list[BaseMessage]:
        pairs = (example.split("\n> ") for example in self.examples.split("\n\n") if example)
        return [turn for asked, said in pairs for turn in (HumanMessage(asked), AIMessage(said))]


CHOOSE = Prompt(
    """\
Answer from the text and tables that come with the question, and from nothing else. Write short \
notes, and then one line: an Answer copied from the text, a Calc, an SQL query, Summary or Not \
stated.""",
    """\
Table "trips.csv": "id" number; "date" date 2014-01-03 to 2014-12-30; "driver" 'Ann', 'Bo', ...; \
"van" 'red', 'blue'; "km" number; "rate" number
Question: What did Bo earn in March?
> Notes: km times rate; driver Bo; month March
SQL: SELECT SUM("km" * "rate") FROM "trips.csv" WHERE "driver" = 'Bo' AND MONTH("date") = '2014-03'

Question: Which driver drove the most?
> Notes: total km for each driver
SQL: SELECT "driver" FROM "trips.csv" GROUP BY "driver" ORDER BY SUM("km") DESC LIMIT 1

Question: How much fuel did the vans use?
> Notes: no column holds fuel
Not stated

Question: When was the shortest trip?
> Notes: the single row with the lowest km
SQL: SELECT "date" FROM "trips.csv" ORDER BY "km" ASC LIMIT 1

Question: How much further did red vans go than blue ones?
> Notes: km of red less km of blue
SQL: (SELECT SUM("km") FROM "trips.csv" WHERE "van" = 'red') - \
(SELECT SUM("km") FROM "trips.csv" WHERE "van" = 'blue')

Question: Was any trip over 50 km?
> Notes: yes or no; rows with km over 50
SQL: (SELECT COUNT(*) FROM "trips.csv" WHERE "km" > 50) > 0

Text (Harvest): Pears | 2011: 80; 2012: 60
All fruit | 2011: 400; 2012: 500
A crate costs $4. Orders of up to 30 crates go by van.
Question: What was the change in pears in 2012 from 2011?
> Notes: pears 2012 = 60; pears 2011 = 80
Calc: 60 - 80

Question: What was the percentage change in pears between 2011 and 2012?
> Notes: pears 2012 = 60; pears 2011 = 80
Calc: (60 - 80) / 80 * 100

Question: How much fruit was there in 2011?
> Notes: all fruit 2011 = 400
Answer: 400

Question: What percentage of all fruit were pears in 2012?
> Notes: pears 2012 = 60; all fruit 2012 = 500
Calc: 60 / 500 * 100

Question: What does a barrel cost?
> Notes: the text prices a crate, not a barrel
Not stated

Question: Can 45 crates go by van?
> Notes: crates = 45; most by van = 30
Calc: 45 <= 30

Text (Mill Bridge): The bridge was designed by Maria Okafor and opened in 1962. Cars pay a toll \
of $2. Cyclists may not use it. It links Ely, Diss and Holt.
Question: Who designed the bridge, and when did it open?
> Notes: designed by Maria Okafor and opened in 1962
Answer: Maria Okafor; 1962

Question: What is this page about?
> Notes: asks for an overview
Summary

Question: Is the bridge lit at night?
> Notes: the text says nothing of lights
Not stated

Question: Can I ride my bike over it?
> Notes: Cyclists may not use it
Answer: No

Question: What do I pay to drive over 6 times?
> Notes: crossings = 6; toll = 2
Calc: 6 * 2

Question: Which towns does it connect?
> Notes: It links Ely, Diss and Holt
Answer: Ely, Diss and Holt""",
)
AGAIN = "Correct that and reply again, with the figures of the text in your notes."


def requery(reply: str, objection: str) -> str:
    return (
        f"(A first try was refused: {brief(reply.rpartition('SQL: ')[2], 200)}. {objection} "
        "A program runs the SQL over every row.)"
    )


_DOUBT = "Does the source show that this answers the question?"
CONFIRM = Prompt(
    "Check an answer against its source. A fact about something similar is no answer. "
    "Reply Yes or No.",
    f"""\
Source: A crate costs $4.
Question: What does a barrel cost?
Answer: $4
{_DOUBT}
> No

Source: The bridge was designed by Maria Okafor and opened in 1962.
Question: Who drew up the plans for the crossing?
Answer: Maria Okafor
{_DOUBT}
> Yes

Source: The bridge opened in 1962.
Question: When was the toll introduced?
Answer: 1962
{_DOUBT}
> No

Source: Cyclists may not use it.
Question: Can I ride my bike over it?
Answer: No
{_DOUBT}
> Yes

Source: max of km: 410, from 90 of 90 rows.
Question: Which driver went furthest?
Answer: 410
{_DOUBT}
> No

Source: Cars pay a toll of $2.
Question: What do I pay to drive over 6 times?
Answer: 12 (6 * 2)
{_DOUBT}
> Yes""",
)


JUDGE = Prompt(
    "You check an answer against the files that it comes from. A program did the arithmetic and "
    "went through every row of a table, so judge only whether the right facts were taken and the "
    "right thing was worked out. Think briefly."
)


def to_judge(shown: str, source: str, answer: str) -> str:
    doubt = "Is that answer right, and is it the very thing that the question asks for?"
    return f"{shown}\n\nAnswer: {answer}\nFrom: {source}\n\n{doubt} Reply Yes or No."


def to_confirm(source: str, question: str, answer: str) -> str:
    return f"Source: {source}\nQuestion: {question}\nAnswer: {answer}\n{_DOUBT}"


DIRECTION = Prompt(
    "Reply Change if the question asks how a figure changed over time, whichever way it went. "
    "Reply Size if it asks how large a fall or a gap is.",
    """\
What was the change in pears in 2012 from 2011?
> Change

By what percentage did the harvest fall in 2012?
> Size

How many more pears were there in 2011 than in 2012?
> Size

By what percentage did the harvest grow or shrink between 2012 and 2011?
> Change

What is the difference between the pears of 2011 and 2012?
> Size""",
)

RESTATE = Prompt(
    "Rewrite the last message as a question that can be understood without the earlier one. "
    "If it already can be, copy it.",
    """\
Earlier: How far did Bo drive in March?
Reply: 410
Last: and in April?
> Question: How far did Bo drive in April?

Earlier: How many pears were sold in 2012?
Reply: 60
Last: Which towns do you deliver to?
> Question: Which towns do you deliver to?

Earlier: Who designed the bridge?
Reply: Maria Okafor
Last: Where was she born?
> Question: Where was Maria Okafor born?""",
)

SUMMARISE = Prompt(
    "Do what the user asks in at most four plain sentences, using only the text. Keep its figures "
    'as they are. If the text is not about what the user asks, reply "Not stated".'
)
