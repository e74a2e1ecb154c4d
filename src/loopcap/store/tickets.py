"""Tickets: hand-offs to a person."""

from typing import Any

import sqlalchemy as sa

from loopcap.outcome import Ticket
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.store.schema import tickets


def id_for(run_id: str) -> str:
    """A run has at most one ticket, whose id is known before it is filed."""
    return f"T-{run_id.removeprefix('run_').upper()}"


def file(db: Database, connection: sa.Connection, run: RunRecord, ticket: Ticket) -> None:
    """Store a ticket in the transaction that ends its run."""
    if connection.scalar(sa.select(tickets.c.id).where(tickets.c.id == ticket.id)):
        return  # An earlier run filed it, and this one has joined it.
    row: dict[str, Any] = {
        "id": id_for(run.id),
        "thread_id": run.thread_id,
        "run_id": run.id,
        "status": "open",
        "created_at": db.now,
        "summary": ticket.summary,
        "details": ticket.model_dump(mode="json", exclude={"id", "summary"}),
    }
    if ticket.id != row["id"]:  # The user's own help desk gave it an id.
        row["details"]["reference"] = ticket.id
    connection.execute(tickets.insert().values(row))
