"""Tickets: hand-offs to a person."""

from typing import Any

import sqlalchemy as sa

from loopcap.outcome import Ticket
from loopcap.store import outbox
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.store.schema import threads, tickets


def id_for(run_id: str) -> str:
    """A run has at most one ticket, whose id is known before it is filed."""
    return f"T-{run_id.removeprefix('run_').upper()}"


def file(db: Database, connection: sa.Connection, run: RunRecord, ticket: Ticket) -> None:
    """Store a ticket in the transaction that ends its run, unless the run has joined one."""
    if connection.scalar(sa.select(tickets.c.id).where(tickets.c.run_id == run.id)):
        return  # It has ended before, and went on to carry out a decision.
    if connection.scalar(sa.select(tickets.c.id).where(tickets.c.id == ticket.id)):
        _announce(connection, "ticket.message", ticket, thread_id=run.thread_id, text=run.input)
    else:
        _insert(db, connection, run.thread_id, run.id, ticket)


def file_alone(db: Database, run_id: str, ticket: Ticket) -> None:
    """Store the ticket of a plain compiled graph, under a thread that holds nothing else."""
    thread = {"id": run_id, "agent": "graph", "run_count": 0, "fence": 0}
    with db.write() as connection:
        connection.execute(threads.insert().values(updated_at=db.now), thread)
        _insert(db, connection, run_id, run_id, ticket)


def _insert(
    db: Database, connection: sa.Connection, thread_id: str, run_id: str, ticket: Ticket
) -> None:
    row: dict[str, Any] = {
        "id": id_for(run_id),
        "thread_id": thread_id,
        "run_id": run_id,
        "status": "open",
        "created_at": db.now,
        "summary": ticket.summary,
        "details": ticket.model_dump(mode="json", exclude={"id", "summary"}),
    }
    if ticket.id != row["id"]:  # The user's own help desk gave it an id.
        row["details"]["reference"] = ticket.id
    connection.execute(tickets.insert().values(row))
    _announce(connection, "ticket.created", ticket, thread_id=thread_id)


def _announce(connection: sa.Connection, kind: str, ticket: Ticket, **more: str) -> None:
    """The webhook is the shop's, so it hears only of real customers."""
    fields = ticket.model_dump(mode="json")
    is_trial = connection.scalar(sa.select(threads.c.is_trial).filter_by(id=more["thread_id"]))
    if fields.get("customer_id") and not (fields.get("sample") or is_trial):
        outbox.enqueue(connection, kind, fields | more)
