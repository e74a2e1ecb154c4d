"""Totals of finished runs, by the hour in which they began.

They hold no one's text or id, so they outlast erasure, and a counter never falls.
"""

import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import sqlalchemy as sa

from loopcap.store.database import Database
from loopcap.store.schema import tallies

Key = tuple[int, str, str, str]  # an hour since 1970, an agent, a metric and its label
# The upper bounds of each histogram's buckets, in seconds
BOUNDS = {
    "seconds": (1, 5, 15, 60, 300, math.inf),
    "waited": (60, 600, 3600, 14_400, 86_400, math.inf),
}
_PLOTTED = ("runs", "reasons", "cost_usd", "unpriced", "tokens", "seconds", "waits", "waited")


def count(counts: dict[Key, float], run: Any, calls: Sequence[tuple[str, bool]]) -> None:
    """Add a run, with the tool and the success of each call that ran."""

    def add(metric: str, label: str = "", amount: float | None = 1) -> None:
        if amount:
            counts[int(run.created_at // 3600), run.agent, metric, label] += amount

    def observe(metric: str, seconds: float) -> None:
        add(metric, amount=seconds)
        add(f"{metric}_bucket", str(next(bound for bound in BOUNDS[metric] if seconds <= bound)))

    usage = run.usage or {}
    add("runs", run.status)
    if reason := run.ending.get("reason"):
        add("reasons", reason)
    add("cost_usd", amount=usage.get("cost_usd"))
    if usage.get("cycles") and usage.get("cost_usd") is None:
        add("unpriced")
    for side in ("input", "output"):
        add("tokens", side, usage.get(f"{side}_tokens"))
    observe("seconds", usage.get("seconds") or 0)
    if run.waited:
        add("waits")
        observe("waited", run.waited)
    for tool, is_done in calls:
        add("tool_calls", tool)
        add("tool_failures", tool, not is_done)


def add(db: Database, connection: sa.Connection, counts: Mapping[Key, float]) -> None:
    if not counts:
        return
    dialect = import_module(f"sqlalchemy.dialects.{db.engine.dialect.name}")
    insert = dialect.insert(tallies)
    more = {"amount": tallies.c.amount + insert.excluded.amount}
    upsert = insert.on_conflict_do_update(index_elements=list(tallies.primary_key), set_=more)
    # In order, so that two writers cannot deadlock. RETURNING makes it one statement.
    rows = [dict(zip(tallies.c.keys(), (*key, counts[key]), strict=True)) for key in sorted(counts)]
    connection.execute(upsert.returning(tallies.c.hour), rows)


def series(
    connection: sa.Connection, first_hour: int, hours: int, spans: int
) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Return, by agent, metric and label, the amount in each of `spans` spans of `hours`."""
    span = ((tallies.c.hour - first_hour) // hours).label("span")
    named = tallies.c["agent", "metric", "label"]
    query = (
        sa.select(*named, span, sa.func.sum(tallies.c.amount))
        .where(tallies.c.hour.between(first_hour, first_hour + hours * spans - 1))
        .where(tallies.c.metric.in_((*_PLOTTED, "tool_calls", "tool_failures")))
        .group_by(*named, sa.literal_column("span"))
    )
    found: dict[str, dict[str, dict[str, list[float]]]] = {}
    rows: Sequence[Any] = connection.execute(query).all()
    for agent, metric, label, place, amount in rows:
        labels = found.setdefault(agent, {}).setdefault(metric, {})
        labels.setdefault(label, [0.0] * spans)[place] = amount
    return found


def totals(connection: sa.Connection) -> Sequence[Any]:
    """Return each metric, agent and label with its amount over all time."""
    named = tallies.c["metric", "agent", "label"]
    query = sa.select(*named, sa.func.sum(tallies.c.amount)).group_by(*named).order_by(*named)
    return connection.execute(query).all()
