"""The two tools. Each returns JSON, whose `value` later steps of a plan can use."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json

from loopcap.agents.docs import arithmetic
from loopcap.agents.docs.excerpts import best_sentences
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.picking import find_facts, tied_rows
from loopcap.agents.docs.retriever import Retriever
from loopcap.errors import ToolError, UsageError
from loopcap.text import brief
from loopcap.tools.declare import tool
from loopcap.tools.tool import Tool

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

NOTHING = "Nothing in the documents matches"
_PASSAGES = 4
_WARNINGS = 3
_PLACE = ("line", "page", "paragraph", "heading")


def full_paths(paths: Paths) -> list[str]:
    """Paths that work from any folder, so that a run can be resumed elsewhere."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) and str(Path(path).expanduser().resolve()) for path in given]


def lookup_tool(retriever: Retriever) -> Tool:
    def lookup(
        query: str, want: Literal["passages", "number", "sentence"] = "passages"
    ) -> dict[str, Any]:
        """Search the user's documents for one fact, by keywords such as "revenue 2024".
        With want="number", `value` is just the figure asked for."""
        if want == "number":
            facts = find_facts(retriever, query)
            if rivals := tied_rows(facts or find_facts(retriever, query, any_row=True)):
                raise ToolError(
                    f"I can't tell from one row: several rows of {rivals[0].passage.name} fit "
                    f"{brief(query, 200)!r}. Name one row, or use a model that can query tables."
                )
            if not facts:
                raise ToolError(f"{NOTHING} {brief(query, 200)!r} with a number.")
            return {"value": facts[0].figure.value, "passages": [cited(facts[0].passage)]}
        found = retriever.search(query, _PASSAGES, semantic=want == "passages")
        if want == "sentence":
            if not (found := best_sentences(query, found)[:1]):
                raise ToolError(f"{NOTHING} {brief(query, 200)!r}.")
            return {"value": found[0].text, "passages": [cited(found[0])]}
        if not found:
            unread = [*retriever.skipped.values(), *retriever.warnings][:_WARNINGS]
            note = " ".join([f"{NOTHING}. Do not guess.", *unread])
            return {"note": note, "passages": []}
        return {"passages": [cited(passage) for passage in found]}

    return tool(lookup, read_only=True)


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
    value = str(data.get("value", ""))
    lead = "" if found and len(value) > 40 else value
    return " ".join([lead, *found]).strip() or f"{NOTHING}."
