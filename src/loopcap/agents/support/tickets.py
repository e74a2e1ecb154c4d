"""The person's side of a hand-off. While a ticket is open, its thread is held for them."""

from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.wording import question
from loopcap.agents.support.tables import ticket_replies
from loopcap.agents.support.tools import ACTIONS
from loopcap.errors import NotFoundError, UsageError
from loopcap.outcome import Ticket
from loopcap.store import history, schema, threads
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.store.schema import messages, runs, tickets
from loopcap.text import brief, storable

MAX_REPLY_CHARS = 20_000
STATUSES = ("open", "handed_back", "closed")
_REPLIES = (
    sa.select(ticket_replies).join(tickets).order_by(*ticket_replies.c["created_at", "number"])
)


class Message(BaseModel):
    """One message of a conversation. An operator's has an author and a ticket."""

    role: Literal["customer", "agent", "operator"]
    text: str
    at: datetime
    author: str | None = None
    ticket_id: str | None = None


def list_tickets(db: Database, status: str | None = "open", limit: int = 100) -> list[Ticket]:
    """The newest tickets with this status, or with any."""
    if status not in (None, *STATUSES):
        raise UsageError(f"A ticket's status is one of {', '.join(STATUSES)}, not {status!r}.")
    query = sa.select(tickets).order_by(tickets.c.created_at.desc()).limit(limit)
    with db.read() as connection:
        rows = connection.execute(query.filter_by(status=status) if status else query)
        return [_ticket(row) for row in rows]


def show(db: Database, ticket_id: str) -> Ticket:
    """A ticket, with its thread's whole `conversation`."""
    with db.read() as connection:
        row = _row(connection, ticket_id)
    try:
        return _ticket(row, conversation=conversation(db, row.thread_id))
    except NotFoundError:  # A plain compiled graph stores its ticket but no messages.
        return _ticket(row, conversation=[])


def reply(db: Database, ticket_id: str, text: str, author: str = "Support") -> Message:
    """Write to the customer. The ticket's status stays as it is."""
    if not text.strip() or len(text) > MAX_REPLY_CHARS:
        raise UsageError(f"A reply must have 1 to {MAX_REPLY_CHARS:,} characters.")
    with db.write() as connection:
        ticket = _row(connection, ticket_id, lock=True)
        earlier = sa.select(sa.func.count()).where(ticket_replies.c.ticket_id == ticket.id)
        touch = schema.threads.update().filter_by(id=ticket.thread_id)
        touch = touch.values(updated_at=db.now_after(schema.threads.c.updated_at))
        insert = ticket_replies.insert().values(
            ticket_id=ticket.id,
            number=connection.scalar(earlier),
            author=storable(brief(author, 200)),
            text=storable(text.strip()),
            created_at=connection.scalar(touch.returning(schema.threads.c.updated_at)),
        )
        return _reply(connection.execute(insert.returning(ticket_replies)).one())


def hand_back(db: Database, ticket_id: str) -> Ticket:
    """Let the agent answer the thread again. A closed ticket stays closed."""
    return _release(db, ticket_id, "handed_back")


def close(db: Database, ticket_id: str) -> Ticket:
    """Mark a ticket as solved, which also hands its thread back."""
    return _release(db, ticket_id, "closed")


def conversation(db: Database, thread_id: str, customer_id: str | None = None) -> list[Message]:
    """All that was said on a thread, oldest first. With `customer_id`, only if it is theirs."""
    with db.read() as connection:
        records = threads.all_runs(connection, thread_id)
        if customer_id is not None and str(records[0].context.get("customer_id")) != customer_id:
            raise threads.missing(thread_id)
        said = [message for run in records for message in exchange(connection, run)]
        said += map(_reply, connection.execute(_REPLIES.where(tickets.c.thread_id == thread_id)))
    return sorted(said, key=lambda message: message.at)


def unread_replies(db: Database, run_id: str) -> list[Message]:
    """What operators wrote between the customer's previous message and this run's."""
    now, before = runs.alias(), runs.alias()
    previous = (before.c.thread_id == now.c.thread_id) & (before.c.number == now.c.number - 1)
    written = ticket_replies.c.created_at
    query = (
        _REPLIES.join(now, now.c.thread_id == tickets.c.thread_id)
        .join(before, previous)
        .where(now.c.id == run_id, written > before.c.created_at, written <= now.c.created_at)
    )
    with db.read() as connection:
        return [_reply(row) for row in connection.execute(query)]


def open_on(connection: sa.Connection, thread_id: str) -> Ticket | None:
    query = sa.select(tickets).filter_by(thread_id=thread_id, status="open")
    row = connection.execute(query).first()
    return Ticket(id=row.id, summary=row.summary, **row.details) if row else None


def _release(db: Database, ticket_id: str, status: str) -> Ticket:
    with db.write() as connection:
        row = _row(connection, ticket_id, lock=True)
        if row.status != "closed":
            connection.execute(tickets.update().filter_by(id=row.id).values(status=status))
        return _ticket(_row(connection, row.id))


def _row(connection: sa.Connection, ticket_id: str, *, lock: bool = False) -> Any:
    wanted = "T-" + storable(ticket_id).strip().upper().removeprefix("T-")
    query = sa.select(tickets).filter_by(id=wanted)
    if row := connection.execute(query.with_for_update() if lock else query).first():
        return row
    raise NotFoundError(f"There is no ticket {brief(ticket_id, 60)!r}. See `loopcap tickets list`.")


def _ticket(row: Any, **more: Any) -> Ticket:
    columns = {
        name: getattr(row, name) for name in ("id", "summary", "status", "thread_id", "run_id")
    }
    return Ticket(**row.details | columns | {"created_at": _moment(row.created_at)} | more)


def _reply(row: Any) -> Message:
    at = _moment(row.created_at)
    return Message(
        role="operator", text=row.text, at=at, author=row.author, ticket_id=row.ticket_id
    )


def exchange(connection: sa.Connection, run: RunRecord) -> list[Message]:
    """A run's request, each confirmation that it asked for with the reply, and its answer."""
    at = _moment(run.created_at)
    said = [Message(role="customer", text=run.input, at=at)]
    calls = history.calls_of(connection, [run.id])[run.id]
    rows = sa.select(messages).filter_by(run_id=run.id, scope="").order_by(messages.c.position)
    asked: list[Proposal] = []
    for row in connection.execute(rows):
        if row.role == "user":
            said.append(Message(role="agent", text=question(asked), at=at))
            said.append(Message(role="customer", text=row.body["content"], at=at))
        turn = (calls[call_id] for call_id in row.body.get("calls", []))
        if run.spec.name == "support":
            asked = [Proposal(**c.edited) for c in turn if c.edited and c.tool in ACTIONS]
    answer = run.answer.removeprefix(run.progress.states.get("SupportNotes", {}).get("news") or "")
    answer = question(asked) if asked and run.ending.get("reason") == "superseded" else answer
    return [*said, Message(role="agent", text=answer, at=at)] if answer else said


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
