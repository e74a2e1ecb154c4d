"""The words that shops use for the state of an order and of its payment."""

from collections.abc import Collection, Mapping
from typing import get_args

from loopcap.agents.support.shop.exports.sheets import key
from loopcap.agents.support.shop.orders import CLOSED, SENT, Status
from loopcap.errors import UsageError

STATUSES: tuple[Status, ...] = get_args(Status)
UNPAID = ("unpaid", "pending", "authorized", "voided", "expired")
# Only words with one meaning.
_SPELLINGS: dict[str, Status] = {
    **{status: status for status in STATUSES},
    "canceled": "cancelled",
    "complete": "fulfilled",
    "completed": "fulfilled",
    "dispatched": "shipped",
    "intransit": "shipped",
    "outfordelivery": "shipped",
    "refunded": "returned",
    "unshipped": "pending",
}


def vocabulary(mapped: Mapping[str, str]) -> dict[str, Status]:
    """Add a source's own words to the usual ones."""
    known = dict(_SPELLINGS)
    for theirs, ours in mapped.items():
        if key(ours) not in _SPELLINGS:
            raise UsageError(f"Cannot map {theirs!r} to {ours!r}. Use {', '.join(STATUSES)}.")
        known[key(theirs)] = _SPELLINGS[key(ours)]
    return known


def overall(stages: Collection[Status]) -> Status:
    """Sum up the lines' statuses. An order that is partly sent counts as shipped."""
    live = {stage for stage in stages if stage not in CLOSED} or set(stages)
    if len(live) == 1:
        return live.pop()
    if live.intersection(SENT):
        return "shipped"
    return "processing" if "processing" in live else "returned"
