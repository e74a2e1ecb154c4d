"""Turning the SQL that a small model writes into calls of `query` and `calc`.

SQL is only the spelling, which such a model knows best. Nothing runs it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopcap.agents.docs.steps import Steps
from loopcap.agents.docs.tables.outlines import TableOutline
from loopcap.agents.docs.tables.queries import MAX_LISTED
from loopcap.errors import UsageError

_QUOTED = re.compile(r"""("[^"]*"|'(?:[^']|'')*')""")
_MASK = re.compile(r"[@#]([a-z]+)\b")  # @ stands for a name, and # for a text.
_SELECT = re.compile(
    r"SELECT (?P<distinct>DISTINCT )?(?P<items>.+?) FROM (?P<table>@\w+)(?: WHERE (?P<where>.+?))?"
    r"(?: GROUP BY (?P<group>\S+))?(?: ORDER BY (?P<key>.+?)(?P<way> ASC| DESC)?)?"
    r"(?: LIMIT (?P<limit>[1-9]\d{0,5}))?"
)
_OPERATIONS = {"SUM": "sum", "AVG": "mean", "MEDIAN": "median", "MIN": "min", "MAX": "max"}
_AGGREGATE = re.compile(rf"({'|'.join(_OPERATIONS)}|COUNT)\((DISTINCT )?((?:[^()]|\([^()]*\))+)\)")
_TEST = re.compile(r"(.+?) (NOT IN|IN|LIKE|IS NOT|IS|[<>!]?=|<>|[<>]) (.+)")
_SIGNS = {"IN": "=", "IS": "=", "NOT IN": "!=", "IS NOT": "!=", "<>": "!="}
RELATION = re.compile(r" ([<>]=?|!?=) ")
_WHAT_CAN = "A query can filter, sum, count, average, rank, and group by one column."


@dataclass
class Program:
    """Calls, and how their results make an answer."""

    steps: Steps = field(default_factory=Steps)
    shown: list[int] = field(default_factory=list)  # the steps that give the answer
    relation: str = ""  # if the answer is whether the last step's value stands so to zero
    totals: int = 0  # a step that ranks by totals what the answer ranks by single rows
    names_only: bool = False  # the groups were asked for, and not their figures


def compile_sql(text: str, tables: Sequence[TableOutline]) -> Program:
    """Read a SELECT, or arithmetic over numbers and SELECTs. Raise UsageError for the rest."""
    return _Compiler(tables).whole(text)


class _Compiler:
    def __init__(self, tables: Sequence[TableOutline]) -> None:
        self.tables = {table.name.replace('"', "'"): table for table in tables}
        self.program, self.steps = Program(), Steps()
        self.quoted: dict[str, str] = {}
        self.table = TableOutline(name="", about="", columns=[])

    def whole(self, text: str) -> Program:
        text = _QUOTED.sub(self.masked, text.strip().rstrip(";"))
        text = re.sub(r" AS @?\w+", "", text)
        while (start := text.rfind("(SELECT ")) >= 0:
            end = _closing(text, start)
            number, *more = self.select(text[start + 1 : end])
            if more:
                raise UsageError("An inner SELECT must give one figure.")
            text = f"{text[:start]}{{{{{number}}}}}{text[end + 1 :]}"
        if " FROM " in text:
            self.program.shown = self.select(text)
        else:
            self.program.names_only, self.program.totals = False, 0
            self.program.shown = [self.arithmetic(text.removeprefix("SELECT "))]
        self.program.steps = self.steps
        return self.program

    def masked(self, found: re.Match[str]) -> str:
        """Hide quoted text from the patterns. The same text gets the same mask."""
        masks = {text: mask for mask, text in self.quoted.items()}
        mask = masks.get(found[0]) or "".join(chr(97 + int(d)) for d in str(len(self.quoted)))
        self.quoted[mask] = found[0]
        return ("@" if found[0][0] == '"' else "#") + mask

    def arithmetic(self, text: str) -> int:
        if _MASK.search(text):
            raise UsageError(f"Only figures can be calculated with or compared. {_WHAT_CAN}")
        if only := re.fullmatch(r"\{\{(\d+)\}\}", text):
            return int(only[1])
        if len(sides := RELATION.split(text)) == 3:
            text, self.program.relation = f"{sides[0]} - (+{sides[2]})", sides[1]
        return self.steps.calc(text)

    def select(self, text: str) -> list[int]:
        if not (found := _SELECT.fullmatch(text)) or " HAVING " in text:
            raise UsageError(_WHAT_CAN)
        if (name := self.quoted[found["table"][1:]][1:-1]) not in self.tables:
            raise UsageError(f"There is no table {name!r}.")
        self.table, items = self.tables[name], found["items"].split(", ")
        where = self.conditions(found["where"]) if found["where"] else []
        args: dict[str, Any] = {"table": self.table.name, **({"where": where} if where else {})}
        figures = [item for item in items if _AGGREGATE.search(item)]
        labels = [item for item in items if item not in figures]
        key, group = found["key"], found["group"]
        ranking: dict[str, Any] = {"limit": min(int(found["limit"] or MAX_LISTED), MAX_LISTED)}
        if key and not (self.kind(key) == "text" and not found["limit"]):
            ranking["order"] = "highest" if found["way"] == " DESC" else "lowest"
        elif found["limit"]:  # It would pick some rows by chance.
            ranking["limit"] = MAX_LISTED
        if not group and len(labels) == 1 and labels != ["*"]:
            is_grouped = found["distinct"] or (key and _AGGREGATE.search(key))
            is_grouped = is_grouped or any(item[:3] not in ("MIN", "MAX") for item in figures)
            group = labels[0] if is_grouped else None
        if group:
            return self.groups(args | ranking, group, key, figures, labels)
        extreme = _AGGREGATE.fullmatch(figures[0]) if len(figures) == 1 else None
        if extreme and extreme[1] in ("MIN", "MAX") and (labels or self.kind(extreme[3]) == "date"):
            key, figures = extreme[3], []
            ranking = {"order": "highest" if extreme[1] == "MAX" else "lowest", "limit": 1}
        if not figures:
            return [self.rows(args | ranking, labels, key if "order" in ranking else None)]
        if labels or (key and found["limit"]):
            raise UsageError(_WHAT_CAN)

        def step(figure: re.Match[str]) -> str:
            return f"{{{{{self.steps.add('query', args | self.operation(figure[0]))}}}}}"

        return [self.arithmetic(_AGGREGATE.sub(step, figure)) for figure in figures]

    def rows(self, args: dict[str, Any], labels: list[str], key: str | None) -> int:
        args = args | {"operation": "rows"} | ({"column": self.column(key)} if key else {})
        if labels != ["*"]:
            shown = list(map(self.column, filter(None, [*labels, key])))
            if key and set(labels) <= {key}:  # The latest date alone does not say whose it is.
                shown.append(self.table.columns[0].name)
            args["show"] = list(dict.fromkeys(shown))
        repeating = [column.name for column in self.table.columns if column.repeats]
        if key and self.kind(key) in ("number", "") and self.column(labels[0]) in repeating:
            # "Which customer paid most?" may mean either, and a small model mixes them up.
            summed = {name: arg for name, arg in args.items() if name != "show"}
            summed |= {"operation": "sum", "group_by": self.column(labels[0])}
            self.program.totals = self.steps.add("query", summed)
        return self.steps.add("query", args)

    def groups(
        self, args: dict[str, Any], by: str, key: str | None, figures: list[str], labels: list[str]
    ) -> list[int]:
        if key == by and args["limit"] == MAX_LISTED:
            key, args = None, {name: arg for name, arg in args.items() if name != "order"}
        wanted = list(dict.fromkeys(filter(None, [key, *figures])))
        if set(labels) - {by} or (key and len(wanted) > 1):
            raise UsageError(_WHAT_CAN)
        self.program.names_only = not wanted
        args = args | {"group_by": self.column(by)}
        return [self.steps.add("query", args | self.operation(f)) for f in wanted or ["COUNT(*)"]]

    def operation(self, text: str) -> dict[str, Any]:
        if not (found := _AGGREGATE.fullmatch(text)) or (found[2] and found[1] != "COUNT"):
            raise UsageError(_WHAT_CAN)
        name = _OPERATIONS.get(found[1]) or ("count_distinct" if found[2] else "count")
        return {"operation": name} | ({} if found[3] == "*" else {"column": self.column(found[3])})

    def conditions(self, text: str) -> list[dict[str, Any]]:
        text = re.sub(r"([^ (]+|\w+\(@\w+\)) BETWEEN (\S+) AND ", r"\1 >= \2 AND \1 <= ", text)
        parts, found = text.split(" AND "), []
        for part in parts:
            is_bracketed = " OR " in part and part[0] == "(" and part[-1] == ")"
            first, *others = map(
                self.condition, part[is_bracketed : -is_bracketed or None].split(" OR ")
            )
            if others and (first["test"][0] in "<>!" or not (is_bracketed or len(parts) == 1)):
                raise UsageError("OR can only join values of one column.")
            for other in others:
                if (other["column"], other["test"]) != (first["column"], first["test"]):
                    raise UsageError("OR can only join values of one column.")
                first["values"] += other["values"]
            found.append(first)
        return found

    def condition(self, text: str) -> dict[str, Any]:
        if not (found := _TEST.fullmatch(text)) or found[1].endswith(" NOT"):
            raise UsageError(_WHAT_CAN)
        left, test, right = found[1], _SIGNS.get(found[2], found[2]), found[3]
        if "@" in right:  # One column against another.
            return {"column": self.column(f"{left} - ({right})"), "test": test, "values": ["0"]}
        values = [self.value(item) for item in right.strip("()").split(", ")]
        if test == "LIKE":
            is_open = (values[0].startswith("%"), values[0].endswith("%"))
            test = {(True, True): "contains", (True, False): "ends"}.get(is_open, "starts")
            test, values = test if any(is_open) else "=", [values[0].strip("%")]
        if self.kind(left) == "date" and re.fullmatch(r"\d{4}(-\d\d)?-?", values[0]):
            values = [value.rstrip("-") for value in values]
            left = f"{'YEAR' if len(values[0]) == 4 else 'MONTH'}({left})"
        elif left.startswith("MONTH(") and test == "=" and len(values[0]) < 3:
            test, values = "ends", [f"-{value:0>2}" for value in values]
        return {"column": self.column(left), "test": test, "values": values}

    def value(self, text: str) -> str:
        if mask := _MASK.fullmatch(text):
            return self.quoted[mask[1]][1:-1].replace("''", "'")
        return "" if text == "NULL" else text

    def column(self, text: str) -> str:
        """Give a column's name, or a formula as the `query` tool takes it."""
        if mask := _MASK.fullmatch(text):
            name = self.quoted[mask[1]][1:-1]
            own = (c.name for c in self.table.columns if c.name.replace('"', "'") == name)
            return next(own, name)
        return _MASK.sub(lambda mask: self.quoted[mask[1]], text)

    def kind(self, text: str) -> str:
        return next((c.kind for c in self.table.columns if c.name == self.column(text)), "")


def _closing(text: str, start: int) -> int:
    depth = 0
    for at in range(start, len(text)):
        if not (depth := depth + (text[at] == "(") - (text[at] == ")")):
            return at
    raise UsageError("A bracket is never closed.")
