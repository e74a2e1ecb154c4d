"""Putting a user's marks, such as `read_only`, on the tools that a graph holds."""

from collections.abc import Mapping

from langchain_core.tools import BaseTool

from loopcap.errors import UsageError
from loopcap.graphs.own.ledgered import GraphTool
from loopcap.tools.declare import MARKS, tool
from loopcap.tools.tool import Tool


class Marks:
    def __init__(self, found: Mapping[str, BaseTool], marked: Mapping[str, Tool]) -> None:
        self._given = marked
        if strangers := self._given.keys() - found.keys():
            raise UsageError(
                f"No node of this graph has the tool {', '.join(sorted(strangers))}. "
                f"Its tools are: {', '.join(found) or 'none'}."
            )
        self._unlisted = list(found.values())

    def on(self, found: BaseTool) -> GraphTool:
        declared = _declared(found)
        marked = self._given.get(found.name, declared)
        fields = {name: getattr(declared, name) for name in Tool.model_fields}
        return GraphTool(
            **fields | {name: getattr(marked, name) for name in MARKS}, declared=declared
        )

    def listing_once(self) -> str | None:
        """Say how each tool is marked, the first time that this is asked."""
        found, self._unlisted = self._unlisted, []
        described = (f"{each.name} ({_described(self.on(each))})" for each in found)
        return f"Guarded tools: {', '.join(described)}." if found else None


def _declared(found: BaseTool) -> Tool:
    try:
        return found if isinstance(found, Tool) else tool(found)
    except UsageError:  # Its name or schema is not one of ours, so it checks its own arguments.
        schema = {"type": "object", "additionalProperties": True}
        return Tool(name=found.name, description="", args_schema=schema, function=lambda **_: None)


def _described(marked: Tool) -> str:
    words = ["read-only" if marked.read_only else "action"]
    words += [name for name in ("idempotent", "repeatable", "approval") if getattr(marked, name)]
    return ", ".join(words)
