"""Figures over time for the console, and the same as counters for Prometheus."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from loopcap.server import queries, views
from loopcap.server.routes.needs import OPERATOR, TheService
from loopcap.store.search import indexing, tallies

router = APIRouter(tags=["overview"], dependencies=[OPERATOR])
prometheus = APIRouter(tags=["overview"], dependencies=[OPERATOR])

# Each metric's name in Prometheus, the name of its label, and its help
_COUNTERS = {
    "runs": ("runs_total", "status", "Finished runs."),
    "reasons": ("run_reasons_total", "reason", "Finished runs that have a stop reason."),
    "cost_usd": ("cost_usd_total", "", "Dollars spent on models whose price is known."),
    "unpriced": ("unpriced_runs_total", "", "Runs whose cost is unknown."),
    "tokens": ("tokens_total", "side", "Tokens read and written."),
    "tool_calls": ("tool_calls_total", "tool", "Tool calls that ran."),
    "tool_failures": ("tool_failures_total", "tool", "Tool calls that ran and did not succeed."),
}
_HISTOGRAMS = {
    "seconds": ("run_duration_seconds", "How long runs worked, without their waits."),
    "waited": ("run_wait_seconds", "How long runs waited for a person."),
}


class Overview(BaseModel):
    """`agents` holds, by agent, metric and label, an amount for each span between two `edges`.

    It counts finished runs, at the time when they began.
    """

    edges: list[datetime]
    agents: dict[str, dict[str, dict[str, list[float]]]]


@router.get("/overview")
def get_overview(
    service: TheService,
    hours: Annotated[int, Query(ge=1, le=744, description="The length of a span.")] = 1,
    spans: Annotated[int, Query(ge=1, le=400)] = 24,
    utc_offset: Annotated[int, Query(ge=-14, le=14, description="Hours, to align days.")] = 0,
) -> Overview:
    """The last spans of time, up to the present one."""
    present = (int(time.time() // 3600) + utc_offset) // hours * hours - utc_offset
    first = present - hours * (spans - 1)
    indexing.catch_up(service.db)
    with service.db.read() as connection:
        found = tallies.series(connection, first, hours, spans)
    edges = [views.moment((first + hours * span) * 3600) for span in range(spans + 1)]
    return Overview(edges=edges, agents=found)


@prometheus.get("/metrics", response_class=PlainTextResponse)
def get_metrics(service: TheService) -> str:
    """Prometheus's text format. The figures are the database's, so scrape only one server."""
    indexing.catch_up(service.db)
    amounts: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
    with service.db.read() as connection:
        for metric, agent, label, amount in tallies.totals(connection):
            amounts[metric][agent, label] = amount
        waiting = queries.waiting_calls(connection, service.roster)
        tickets = queries.open_tickets(connection)
    lines: list[str] = []
    for metric, (name, key, words) in _COUNTERS.items():
        lines += _heading(name, "counter", words)
        for (agent, label), amount in amounts[metric].items():
            lines.append(_sample(name, amount, agent=agent, **({key: label} if key else {})))
    for metric, (name, words) in _HISTOGRAMS.items():
        lines += [*_heading(name, "histogram", words), *_histogram(name, metric, amounts)]
    lines += _heading("waiting_calls", "gauge", "Calls that wait for an operator.")
    for agent, number in (dict.fromkeys(service.roster.names, 0) | waiting).items():
        lines.append(_sample("waiting_calls", number, agent=agent))
    lines += [*_heading("open_tickets", "gauge", "Open tickets."), _sample("open_tickets", tickets)]
    return "\n".join([*lines, ""])


def _histogram(
    name: str, metric: str, amounts: dict[str, dict[tuple[str, str], float]]
) -> Iterator[str]:
    buckets, bounds = amounts[f"{metric}_bucket"], tallies.BOUNDS[metric]
    for agent in dict.fromkeys(agent for agent, _ in buckets):
        counts = list(accumulate(buckets.get((agent, str(bound)), 0) for bound in bounds))
        for bound, number in zip(bounds, counts, strict=True):
            up_to = "+Inf" if math.isinf(bound) else str(bound)
            yield _sample(f"{name}_bucket", number, agent=agent, le=up_to)
        yield _sample(f"{name}_sum", amounts[metric].get((agent, ""), 0), agent=agent)
        yield _sample(f"{name}_count", counts[-1], agent=agent)


def _heading(name: str, kind: str, words: str) -> list[str]:
    return [f"# HELP loopcap_{name} {words}", f"# TYPE loopcap_{name} {kind}"]


def _sample(metric: str, amount: float, /, **labels: str) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{key}="{value.translate(escapes)}"' for key, value in labels.items())
    return f"loopcap_{metric}{f'{{{pairs}}}' if pairs else ''} {amount:.15g}"
