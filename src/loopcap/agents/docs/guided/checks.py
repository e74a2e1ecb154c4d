"""Holding a model's call to the question and the excerpt. Each check returns its objection."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from loopcap import Step
from loopcap.agents.docs.answers import numbers
from loopcap.agents.docs.arithmetic import calc
from loopcap.agents.docs.figures import MONTH, figures
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.retriever import held_by
from loopcap.agents.docs.steps import REFERENCE, Steps
from loopcap.agents.docs.tables.formulas import is_formula
from loopcap.agents.docs.tables.outlines import TableOutline
from loopcap.agents.docs.words import WORD, terms, word_terms

# Counts of things to average, percent, and the usual units of time and measure.
_CONSTANTS = frozenset(map(Decimal, [*range(13), 24, 52, 60, 100, 365, 1000]))
_FACTOR = re.compile(r"(?<=[*/] )[\d.]+|[\d.]+(?= \*)")
_WITH_ITSELF = re.compile(r"^\(*(\d[\d,]*(?:\.\d+)?) [-/] \1(?![\d,.]|\)* [-+])")
_VERDICT = re.compile(r"(?:Yes|No)\b")
_LEAST_COPIED = 0.7


def unknown_subject(question: str, passages: Sequence[Passage], *, is_rule: bool) -> str | None:
    """Object if the question names what the text does not: GPT-4's date is not GPT-5's.

    A rule, such as a limit or a rate, also holds for people and places that it does not name.
    """
    held = set().union(*map(held_by, passages))
    words = [word for word in WORD.findall(question) if word_terms(word)]
    codes = [word for word in words if re.match(r"[^\W\d]+\W?\d", word)]
    text = " ".join(p.text + p.heading for p in passages)
    years, dated, short = _years(question), _years(text), _short_years(text)
    ends = {year[-2:] for year in dated}
    missing = [w for w in codes if word_terms(w)[-1] not in held and not _short_years(w) & ends]
    missing = [w for w in missing if dated or short or not _short_years(w)]  # as for any year
    if years and dated and not any(year in held or year[-2:] in short for year in years):
        missing += years
    months, dated = (
        _months(question),
        _months(" ".join(f". {p.text} {p.heading} {p.name}" for p in passages)),
    )
    if dated and not is_rule and not any(month[:3] in {m[:3] for m in dated} for month in months):
        missing += months
    names = [w for w in WORD.findall(question) if w.istitle() and not re.match(MONTH, w)]
    names = [w for w in names if word_terms(w) and re.search(rf"[\w,] {re.escape(w)}", question)]
    starts = {term[:4] for term in held}  # People misspell names.
    if not is_rule and not any(word_terms(name)[0][:4] in starts for name in names):
        missing += names
    return f"The text that I found does not mention {missing[0]}." if missing else None


def unbacked_words(
    answer: str, notes: str, question: str, passages: Sequence[Passage]
) -> str | None:
    """Object to an answer that is not in the text. A yes or no must rest on words that are."""
    text = " ".join(passage.text for passage in passages)
    claim = _VERDICT.sub("", answer, 1) if _VERDICT.match(answer) else answer
    if new := numbers(claim) - numbers(text) - numbers(question) - _in_headings(passages):
        return f"The text does not hold {min(new):f}."
    held, asked = set().union(*map(held_by, passages)), set(terms(question))
    said = set(terms(claim)) if claim == answer else set(terms(f"{notes} {claim}"))
    said = {term for term in said if not term[0].isdigit()}
    if len(said & (held | asked)) < _LEAST_COPIED * len(said):
        return "The text does not say that."
    return None


def unbacked_figures(steps: Steps, question: str, passages: Sequence[Passage]) -> str | None:
    """Object to arithmetic over a figure that nobody gave."""
    given = numbers(" ".join([question, *(passage.text for passage in passages)]))
    given |= {abs(base + sign * n / 100) for n in given for base in (0, 1) for sign in (1, -1)}
    for step in steps:
        columns = [step.args.get("column", ""), *step.args.get("show", ())]
        columns += [condition["column"] for condition in step.args.get("where", ())]
        formulas = [re.sub(r'"[^"]*"', "x", name) for name in columns if is_formula(name)]
        expression = REFERENCE.sub("", " ; ".join([step.args.get("expression", ""), *formulas]))
        factors = numbers(" ".join(_FACTOR.findall(expression))) & _CONSTANTS
        factors -= set() if "/" in expression else {100}  # That is for a percentage.
        if new := numbers(expression) - given - factors - {0, 1}:
            return f"The text does not hold {min(new):f}."
        is_alone = len(steps) == 1 and step.tool == "calc"
        if is_alone and (own := numbers(expression)) and own.isdisjoint(given):
            return f"The text does not hold {min(own):f}."
    return None


def unused_part(
    steps: Steps, question: str, tables: Sequence[TableOutline], passages: Sequence[Passage]
) -> str | None:
    """Object if the question gives a figure, or a value of the table, that no call uses."""
    calls = json.dumps([step.args for step in steps], ensure_ascii=False)
    queried = [table for table in tables if any(s.args.get("table") == table.name for s in steps)]
    for table in queried:  # A file's name is no filter.
        calls = calls.replace(json.dumps(table.name, ensure_ascii=False), "")
    used = set(terms(calls))
    for column in (column for table in queried for column in table.columns):
        for value in column.named:
            if used.issuperset(terms(value)):
                continue
            if column.named[1:]:
                listed = ", ".join(map(repr, column.named))
                return f"The question is about all of {listed}. Use IN, and GROUP BY {column.name}."
            return f"The question is about {value!r} in {column.name}, and the query is not."
    about = [f"{table.name} {table.about}" for table in queried]
    about += [] if queried else [f"{p.name} {p.heading} {p.text}" for p in passages]
    known = {Decimal(n) for n in re.findall(r"\d+(?:\.\d+)?", " ".join([calls, *about]))}
    known |= numbers(" ".join([calls, *about]))
    known |= {abs(n - base) * 100 for n in known for base in (0, 1)}
    dates = " ".join(v for t in queried for c in t.columns if c.kind == "date" for v in c.values)
    short = _short_years(" ".join(about))
    ends = {year[-2:] for year in _years(" ".join(about))} & _short_years(question)
    whole_year = set(_years(dates)) if len(set(_years(dates))) == 1 else set()
    for figure in figures(question):
        written = question[figure.start : figure.end]
        forms = {abs(figure.number), *numbers(figure.value), _in_full(figure.value)}
        is_year = (
            written in whole_year
            or written in ends
            or (figure.kind == "year" and written[-2:] in short)
        )
        if re.search(r"\d", written) and known.isdisjoint(forms) and not is_year:
            return f"The question gives {written}, which is not used."
    return None


def unasked_filter(steps: Steps, question: str) -> str | None:
    """Object to a filter of which the question gives neither the value nor the column."""
    starts = {term[:3] for term in terms(question)}
    for condition in (c for step in steps for c in step.args.get("where", ())):
        for value in condition["values"]:
            words = {term[:3] for term in terms(f"{condition['column']} {value}")}
            is_computed = REFERENCE.search(value) or re.match(r"(?:\d{4})?-\d\d", value)
            is_said = value.casefold() in question.casefold() or numbers(value) & numbers(question)
            if not (is_computed or is_said or words & starts):
                return f"The question does not ask for a filter on {condition['column']}."
    return None


def idle_call(
    steps: Steps, tables: Sequence[TableOutline], passages: Sequence[Passage]
) -> str | None:
    """Object to a call whose result follows from its form, whatever the files hold."""
    stated = list(figures(" ".join(passage.text for passage in passages)))
    given = [abs(figure.number) for figure in stated]
    columns = {(table.name, column.name): column for table in tables for column in table.columns}
    years = {Decimal(year) for _, name in columns for year in _years(name)}
    years -= {abs(figure.number) for figure in stated if figure.kind != "year"}
    for args in (step.args for step in steps):
        twice = _WITH_ITSELF.search(args.get("expression", ""))
        if twice and given.count(Decimal(twice[1].replace(",", ""))) == 1:
            return f"The text has {twice[1]} only once, so it cannot be set against itself."
        if (own := numbers(args.get("expression", "")) - {100}) and own <= years:
            return "Those are the names of columns, and not their figures."
        tests = {(c["column"], c["test"]) for c in args.get("where", ())}
        if both := [name for name, test in tests if test == "=" and (name, "!=") in tests]:
            return f"The second test of {both[0]} does nothing. To compare, use two queries."
        grouped = columns.get((args.get("table", ""), args.get("group_by", "")))
        is_unique = grouped and grouped.kind == "text" and not grouped.repeats
        if is_unique and args.get("operation") == "count" and "order" in args:
            return f"Each {args['group_by']} has one row. Order by a column, not by a count."
    return None


def bare_figures(
    step: Step, result: Mapping[str, Any], tables: Sequence[TableOutline]
) -> str | None:
    """Object to a list of figures with nothing to tell them apart. A total was likelier meant."""
    # The first column usually numbers the rows.
    numeric = {c.name for table in tables for c in table.columns[1:] if c.kind == "number"}
    shown = step.args.get("show", ())
    if (
        len(result.get("rows", ())) > 1
        and len(shown) == 1
        and "order" not in step.args
        and (shown[0] in numeric or is_formula(shown[0]))
    ):
        return f"That lists several figures. For one in all, use SUM of {shown[0]}."
    return None


def mean_of_one(step: Step, result: Mapping[str, Any]) -> str | None:
    """Object to the mean of a single row. Another table was likelier meant."""
    told = " ".join(passage["text"] for passage in result.get("passages", ()))
    if step.args["operation"] in ("mean", "median") and ", from 1 of " in told:
        return f"Only one row of {step.args['table']} fits, which gives no average."
    return None


def overlooked_table(tables: Sequence[TableOutline]) -> str | None:
    """Object to giving up when a table has a value that the question names."""
    named = (value for table in tables for column in table.columns for value in column.named)
    return next((f"A table has rows for {value!r}." for value in named), None)


def _years(text: str) -> list[str]:
    return [figure.value for figure in figures(text) if figure.kind == "year"]


def _short_years(text: str) -> set[str]:
    """Return the last two digits of each year that is written as in accounts: FY19, or 2018/19."""
    return set(re.findall(r"(?:\bFY? ?(?:20)?|\b20\d\d[/-])(\d\d)\b", text))


def _months(text: str) -> list[str]:
    return [word for word in WORD.findall(text)[1:] if word.istitle() and re.fullmatch(MONTH, word)]


def _in_headings(passages: Sequence[Passage]) -> set[Decimal]:
    return numbers(" ".join(passage.heading for passage in passages))


def _in_full(value: str) -> Decimal:
    return abs(calc(value))
