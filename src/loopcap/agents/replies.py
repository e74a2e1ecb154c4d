"""A reply that code gives in the model's place."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage


def calling(calls: Iterable[tuple[str, dict[str, Any]]], said: str = "") -> AIMessage:
    """Ask for these tools, each with its arguments."""
    asked = [{"id": None, "name": name, "args": args} for name, args in calls]
    return AIMessage(said, tool_calls=asked)
