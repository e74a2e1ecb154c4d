"""The `lookup` and `calc` tools. Each returns JSON, whose `value` later steps of a plan can use."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from langchain_core.tools import BaseTool
from pydantic_core import from_json

from loopcap import tool
from loopcap.agents.docs import arithmetic
from loopcap.agents.docs.excerpts import best_sentences, excerpt, overview
from loopcap.agents.docs.facts.picking import find_number
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.retriever import Retriever
from loopcap.errors import ToolError, UsageError
from loopcap.text import brief

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

NOTHING = "Nothing in the documents matches"
_PASSAGES = 4
_WARNINGS = 3
_PLACE = ("line", "page", "paragraph", "heading")


def full_paths(paths: Paths) -> list[str]:
    """Paths that work from any folder, so that a run can be resumed elsewhere."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) and str(Path(path).expanduser().resolve()) for path in given]


def lookup_tool(retriever: Retriever) -> BaseTool:
    def lookup(
        query: str,
        want: Literal["passages", "number", "sentence", "excerpt", "overview"] = "passages",
    ) -> dict[str, Any]:
        """Search the user's documents for one fact, by keywords such as "revenue 2024".
        With want="number", `value` is just the figure asked for. With "overview", you get the
        whole of the file or section that the query names, cut short if it is long."""
        unread = [*retriever.skipped.values(), *retriever.warnings][:_WARNINGS]
        if want == "number":
            return _number(retriever, query)
        if want == "excerpt":
            found, tables = excerpt(retriever, query)
            outlines = [table.model_dump(exclude_defaults=True) for table in tables]
            return {"passages": list(map(cited, found)), "tables": outlines, "unread": unread}
        if want == "overview":
            found, is_whole = overview(retriever, query)
            return {"passages": list(map(cited, found)), "is_whole": is_whole}
        found = retriever.search(query, _PASSAGES, semantic=want == "passages")
        if want == "sentence":
            if not (found := best_sentences(query, found)[:1]):
                raise ToolError(f"{NOTHING} {brief(query, 200)!r}.")
            return {"value": found[0].text, "passages": [cited(found[0])]}
        if not found:
            note = " ".join([f"{NOTHING}. Do not guess.", *unread])
            return {"note": note, "passages": []}
        return {"passages": [cited(passage) for passage in found]}

    return tool(lookup, read_only=True)


def _number(retriever: Retriever, query: str) -> dict[str, Any]:
    try:
        fact = find_number(retriever, query)
    except UsageError as error:
        raise ToolError(str(error)) from None
    if fact is None:
        raise ToolError(f"{NOTHING} {brief(query, 200)!r} with a number.")
    return {"value": fact.figure.value, "passages": [cited(fact.passage)]}


def _calc(expression: str) -> dict[str, str]:
    """Work out arithmetic exactly: numbers, + - * / ** and brackets. Write a loss with a minus."""
    try:
        return {"value": f"{arithmetic.calc(expression):f}"}
    except UsageError as error:
        raise ToolError(str(error)) from None


_calc.__name__ = "calc"
calc_tool = tool(_calc, read_only=True)


def cited(passage: Passage) -> dict[str, Any]:
    where = {key: value for key in _PLACE if (value := getattr(passage, key))}
    return {"file": passage.name, **where, "text": passage.text}


def parsed(result: str) -> dict[str, Any]:
    """A result of these tools, or the start of one, as data. Any other text gives nothing."""
    try:
        data = from_json(result, allow_partial="trailing-strings")
    except ValueError:
        return {}
    return data if isinstance(data, dict) else {}


def passages_in(result: str) -> list[Passage]:
    return [
        Passage(p["file"], p["text"], **{key: p[key] for key in _PLACE if key in p})
        for p in parsed(result).get("passages", ())
        if "text" in p
    ]


def show(tool_name: str, result: str) -> str:
    """A result as the trace shows it."""
    if tool_name not in ("lookup", "calc", "query") or not (data := parsed(result)):
        return result
    found = [f"[{passage.source}] {passage.text}" for passage in passages_in(result)]
    found += [f"[table {table['name']}]" for table in data.get("tables", ()) if "name" in table]
    value = str(data.get("value", ""))
    lead = "" if found and len(value) > 40 else value
    return " ".join([lead, *found]).strip() or f"{NOTHING}."
