"""How much one server takes on."""

from collections import OrderedDict
from dataclasses import dataclass
from time import monotonic

from loopcap.server.access import Visitor

BURST_SECONDS = 10


@dataclass(frozen=True)
class Allowance:
    requests_per_second: float
    runs: int  # queued or running at once
    streams: int  # open at once
    upload_bytes: int = 28_000_000  # the body of a message, with 20 MB of files in base64


@dataclass(frozen=True)
class Limits:
    """The operator's `runs` count everybody's."""

    operator: Allowance = Allowance(requests_per_second=200, runs=256, streams=1024)
    customer: Allowance = Allowance(
        requests_per_second=5, runs=3, streams=8, upload_bytes=8_000_000
    )
    parked_messages: int = 20  # on one thread, behind an unknown action; they are not `runs`
    body_bytes: int = 1024 * 1024
    customer_message_chars: int = 4000

    def of(self, visitor: Visitor) -> Allowance:
        return self.operator if visitor.is_operator else self.customer


class Throttle:
    """A token bucket for each visitor, kept as the time at which it will be full again."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._full_at: OrderedDict[Visitor, float] = OrderedDict()

    def wait_for(self, visitor: Visitor) -> float:
        """Count a request and return 0, or return the seconds until it would be allowed."""
        now, cost = monotonic(), 1 / self._limits.of(visitor).requests_per_second
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        debt = max(self._full_at.get(visitor, now) - now, 0)
        if (wait := debt + cost - max(BURST_SECONDS, cost)) > 0:
            return wait
        self._full_at[visitor] = now + debt + cost
        self._full_at.move_to_end(visitor)
        return 0
