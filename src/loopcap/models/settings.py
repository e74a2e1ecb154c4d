"""The settings that every kind of model takes."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from loopcap.errors import UsageError

Reasoning = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Settings:
    """What the user chose. None leaves the choice to loopcap and the provider."""

    temperature: float | None = None
    max_tokens: int | None = None  # for one reply, its thinking included
    reasoning: Reasoning | None = None

    def __post_init__(self) -> None:
        heat, limit, efforts = self.temperature, self.max_tokens, get_args(Reasoning)
        if heat is not None and not (type(heat) in (int, float) and 0 <= heat < math.inf):
            raise UsageError(f"The temperature is {heat!r}. Give a number, 0 or more.")
        if limit is not None and not (type(limit) is int and limit > 0):
            raise UsageError(f"The limit on a reply is {limit!r}. Give a whole number above 0.")
        if self.reasoning is not None and self.reasoning not in efforts:
            raise UsageError(f"Reasoning is {self.reasoning!r}. Use one of {', '.join(efforts)}.")

    def chosen(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}
