"""The person's side of a hand-off. While a ticket is open, its thread is held for them."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from loopcap.errors import NotFoundError, UsageError
from loopcap.outcome import Ticket
from loopcap.store import schema, threads
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.store.schema import messages, runs, ticket_replies, tickets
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


Exchange = Callable[[sa.Connection, RunRecord], list[Message]]


def exchange(connection: sa.Connection, run: RunRecord) -> list[Message]:
    """Return a run's request, each confirmation that it asked for and the reply, and its answer."""
    texts = [run.input]
    typed = sa.select(messages.c.body).filter_by(run_id=run.id, scope="", role="user")
    for body in connection.scalars(typed.order_by(messages.c.position)):
        texts += [body["asked"], body["content"]] if "asked" in body else []
    return [
        Message(role="agent" if turn % 2 else "customer", text=text, at=_moment(run.created_at))
        for turn, text in enumerate([*texts, run.answer])
        if text
    ]


def list_tickets(
    db: Database, status: str | None = "open", limit: int = 100, after: str | None = None
) -> list[Ticket]:
    """List the newest tickets with this status, or with any.

    `unanswered` counts the messages that came after the hand-off and the last reply.
    """
    if status not in (None, *STATUSES):
        raise UsageError(f"A ticket's status is one of {', '.join(STATUSES)}, not {status!r}.")
    written = sa.select(runs.c.input).where(*is_unanswered())
    query = sa.select(
        tickets,
        written.with_only_columns(sa.func.count()).scalar_subquery().label("unanswered"),
        written.order_by(runs.c.number.desc()).limit(1).scalar_subquery().label("latest"),
        schema.threads.c.is_trial,
    ).join(schema.threads)
    query = query.order_by(tickets.c.created_at.desc(), tickets.c.id.desc()).limit(limit)
    with db.read() as connection:
        if after is not None:
            last = _row(connection, after)
            place = sa.tuple_(tickets.c.created_at, tickets.c.id)
            query = query.where(place < (last.created_at, last.id))
        rows = connection.execute(query.where(tickets.c.status == status) if status else query)
        return [
            _ticket(
                row,
                unanswered=row.unanswered,
                last_message=row.latest and brief(row.latest, 200),
                trial=row.is_trial,
            )
            for row in rows
        ]


def is_unanswered() -> list[sa.ColumnElement[bool]]:
    """Match the runs whose message came on an open ticket, and has had no reply since."""
    replied = sa.exists().where(
        ticket_replies.c.ticket_id == tickets.c.id, ticket_replies.c.created_at > runs.c.created_at
    )
    return [
        tickets.c.status == "open",
        runs.c.thread_id == tickets.c.thread_id,
        runs.c.created_at >= tickets.c.created_at,
        runs.c.id != tickets.c.run_id,
        ~replied.correlate(tickets, runs),
    ]


def show(db: Database, ticket_id: str, said_in: Exchange = exchange) -> Ticket:
    """Return a ticket, with its thread's whole `conversation`."""
    with db.read() as connection:
        row = _row(connection, ticket_id)
    try:
        return _ticket(row, conversation=conversation(db, row.thread_id, said_in=said_in))
    except NotFoundError:  # A plain compiled graph stores its ticket but no messages.
        return _ticket(row, conversation=[])


def reply(db: Database, ticket_id: str, text: str, author: str = "Support") -> Message:
    """Write to the customer. The ticket's status stays as it is."""
    if not text.strip() or len(text) > MAX_REPLY_CHARS:
        raise UsageError(f"A reply must have 1 to {MAX_REPLY_CHARS:,} characters.")
    with db.write() as connection:
        ticket = _row(connection, ticket_id, lock=True)
        earlier = sa.select(sa.func.count()).where(ticket_replies.c.ticket_id == ticket.id)
        touch = threads.to_top(db).returning(schema.threads.c.updated_at)
        insert = ticket_replies.insert().values(
            ticket_id=ticket.id,
            number=connection.scalar(earlier),
            author=storable(brief(author, 200)),
            text=storable(text.strip()),
            created_at=connection.scalar(touch, {"thread": ticket.thread_id}),
        )
        return _reply(connection.execute(insert.returning(ticket_replies)).one())


def hand_back(db: Database, ticket_id: str) -> Ticket:
    """Let the agent answer the thread again. A closed ticket stays closed."""
    return _release(db, ticket_id, "handed_back")


def close(db: Database, ticket_id: str) -> Ticket:
    """Mark a ticket as solved, which also hands its thread back."""
    return _release(db, ticket_id, "closed")


def reopen(db: Database, ticket_id: str) -> Ticket:
    """Hold the ticket's thread for a person again."""
    with db.write() as connection:
        row = _row(connection, ticket_id, lock=True)
        threads.lock(connection, row.thread_id)
        if (other := open_on(connection, row.thread_id)) and other.id != row.id:
            raise UsageError(f"The thread has another open ticket, {other.id}. Reply there.")
        connection.execute(tickets.update().filter_by(id=row.id).values(status="open"))
        return _ticket(_row(connection, row.id))


def conversation(
    db: Database, thread_id: str, customer_id: str | None = None, said_in: Exchange = exchange
) -> list[Message]:
    """All that was said on a thread, oldest first. With `customer_id`, only if it is theirs."""
    with db.read() as connection:
        records = threads.all_runs(connection, thread_id)
        if customer_id is not None and threads.find(connection, thread_id).owner != customer_id:
            raise threads.missing(thread_id)
        said = [message for run in records for message in said_in(connection, run)]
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


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
