"""The words that shops use for the state of an order."""

from collections.abc import Mapping, Sequence
from typing import get_args

from loopcap.agents.support.shop.orders import Status
from loopcap.errors import UsageError
from loopcap.files.cells import Where
from loopcap.files.tables import heading_key
from loopcap.text import brief

STATUSES: tuple[Status, ...] = get_args(Status)
# Only words with one meaning. "Completed" or "fulfilled" may be shipped or delivered.
_SPELLINGS: dict[str, Status] = {
    **{status: status for status in STATUSES},
    "canceled": "cancelled",
    "dispatched": "shipped",
    "intransit": "shipped",
    "outfordelivery": "shipped",
    "unshipped": "pending",
}


def read_statuses(
    values: Sequence[str], mapped: Mapping[str, str], where: Where
) -> list[Status | None]:
    known = dict(_SPELLINGS)
    for theirs, ours in mapped.items():
        if heading_key(ours) not in _SPELLINGS:
            raise UsageError(f"Cannot map {theirs!r} to {ours!r}. Use {', '.join(STATUSES)}.")
        known[heading_key(theirs)] = _SPELLINGS[heading_key(ours)]
    meanings = {value: known.get(heading_key(value)) for value in dict.fromkeys(values) if value}
    if unknown := [value for value, status in meanings.items() if status is None]:
        named = ", ".join(repr(brief(value, 40)) for value in unknown[:20])
        raise UsageError(
            f"{where(values.index(unknown[0]))}: unknown status {named}. Map each to one of "
            f"{', '.join(STATUSES)}, as in --status {brief(unknown[0], 40) + '=shipped'!r}."
        )
    return [meanings.get(value) for value in values]
