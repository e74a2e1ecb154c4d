"""Turns a plain agent into a planner, a flow or a ready agent."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, TypedDict, TypeVar

from loopcap.agent import Agent
from loopcap.budget import Budget
from loopcap.graphs.loop import Loop
from loopcap.graphs.program import Program
from loopcap.models.guard import Model


class AgentOptions(TypedDict, total=False):
    """What every ready agent takes."""

    model: Model | None
    fallback: Model | Sequence[Model] | None
    budget: Budget | None
    db: str | os.PathLike[str] | None
    deps: Any
    hooks: Iterable[object]
    price: tuple[float, float] | None


AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def specialised(
    agent: AnyAgent,
    name: str,
    options: dict[str, Any] | None,
    *,
    loop: Callable[..., Loop] = Loop,
    program: Callable[..., Program] = Program,
) -> AnyAgent:
    """Give a plain agent another loop or graph. A ready agent also gives its `options`: the JSON
    arguments with which another process builds it again."""
    plain = agent._program
    name = plain.name if plain.is_named else name
    parts = {field.name: getattr(plain.loop, field.name) for field in fields(Loop)}
    built = program(loop(**{**parts, "name": name}), name, plain.escalate, is_named=plain.is_named)
    if options is not None:
        # Hooks, deps and fallbacks are objects, so no other process could build the same agent.
        theirs = [hook for hook in plain.loop.hooks if not getattr(hook, "is_default", False)]
        is_plain = not (theirs or plain.loop.model.fallback) and plain.loop.deps is None
        built = replace(built, source=name if is_plain else None, options=options, is_named=True)
    agent._program = built
    return agent
