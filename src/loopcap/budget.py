"""What one run may spend."""

import math
from dataclasses import dataclass, fields

from loopcap.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits for one run, each checked before spending. They start again with each message."""

    cycles: int = 12
    tool_calls: int = 64
    calls_per_cycle: int = 16
    tokens: int = 200_000
    seconds: float = 300
    cost_usd: float | None = None
    steps: int = 200  # of a graph of your own

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name in ("seconds", "cost_usd"):
                wanted = "a number above 0"
                good = isinstance(value, int | float) and 0 < value < math.inf
            else:
                least = 0 if name == "tool_calls" else 1
                wanted = f"a whole number, {least} or more"
                good = type(value) is int and value >= least
            if not good and (name, value) != ("cost_usd", None):
                raise UsageError(f"The budget's {name} must be {wanted}, not {value!r}.")
