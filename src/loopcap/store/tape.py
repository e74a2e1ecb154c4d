"""The tape: a run's raw model replies, endings and decisions, in order. Only replay reads it."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from loopcap.store import driver
from loopcap.store.schema import tape

_ADD = tape.insert().inline()


def entry(kind: str, **fields: Any) -> str:
    """JSON in ASCII, which any database stores, whatever a model wrote."""
    try:
        return json.dumps({"kind": kind, **fields}, default=str, skipkeys=True)
    except (RecursionError, ValueError):
        return json.dumps({"kind": "lost"})


def add(connection: sa.Connection, run_id: str, entries: Sequence[str]) -> None:
    driver.execute(connection, _ADD, *({"run_id": run_id, "body": body} for body in entries))


def read(connection: sa.Connection, run_id: str) -> list[dict[str, Any]]:
    bodies = sa.select(tape.c.body).where(tape.c.run_id == run_id).order_by(tape.c.id)
    return [json.loads(body) for body in connection.scalars(bodies)]
