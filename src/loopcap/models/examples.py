"""Worked requests, which small models need."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Example(BaseModel):
    """A request and how to handle it: the tool to call first, if any, and the answer to give."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    request: str
    tool: str | None = None
    args: dict[str, Any] = {}
    result: str | None = None
    answer: str | None = None
