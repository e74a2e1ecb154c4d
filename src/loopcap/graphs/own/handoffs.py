"""A hand-off's Command without the history that it repeats, so that storage stays linear."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

from langgraph.types import Command, Send

_EARLIER = "__earlier_messages__"


def abridged(value: Any, history: list[Any]) -> Any:
    def shorten(items: list[Any]) -> list[Any]:
        shared = 0
        with suppress(ValueError):  # An artifact may be an array, which has no plain equality.
            while shared < min(len(items), len(history)) and items[shared] == history[shared]:
                shared += 1
        return [{_EARLIER: shared}, *items[shared:]] if shared else items

    return _with_lists(value, shorten)


def restored(value: Any, history: list[Any]) -> Any:
    def lengthen(items: list[Any]) -> list[Any]:
        is_short = items and isinstance(items[0], dict) and _EARLIER in items[0]
        return [*history[: items[0][_EARLIER]], *items[1:]] if is_short else items

    return _with_lists(value, lengthen)


def _with_lists(value: Any, change: Callable[[list[Any]], list[Any]]) -> Any:
    """Change each list in the states that a Command carries."""

    def in_state(state: Any) -> Any:
        if type(state) is not dict:
            return state
        return {key: change(part) if type(part) is list else part for key, part in state.items()}

    def in_target(target: Any) -> Any:
        if not isinstance(target, Send):
            return target
        sent = copy(target)
        sent.arg = in_state(target.arg)
        return sent

    if not isinstance(value, Command):
        return value
    goto = [*map(in_target, value.goto)] if type(value.goto) is list else in_target(value.goto)
    return replace(value, update=in_state(value.update), goto=goto)
