"""The help desk, with the support agent's own words for the confirmations that it asked for."""

from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from loopcap.agents.support.phrases import question, say
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.tools import ACTIONS
from loopcap.flow import Ticket
from loopcap.store import helpdesk, history, threads
from loopcap.store.database import Database
from loopcap.store.helpdesk import (
    Message,
    close,
    hand_back,
    list_tickets,
    open_on,
    reopen,
    reply,
    unread_replies,
)
from loopcap.store.records import RunRecord
from loopcap.store.schema import messages, tickets

__all__ = [
    "Message",
    "close",
    "conversation",
    "exchange",
    "hand_back",
    "holding",
    "list_tickets",
    "open_on",
    "reopen",
    "reply",
    "show",
    "unread_replies",
]


def holding(db: Database, thread_id: str, run_id: str) -> tuple[Ticket, int] | None:
    """Return the thread's open ticket, and how many messages have come since, up to this run's."""
    with db.read() as connection:
        if (ticket := open_on(connection, thread_id)) is None:
            return None
        first = connection.scalars(sa.select(tickets.c.run_id).filter_by(id=ticket.id)).one()
        filed, now = (threads.run_record(connection, each).number for each in (first, run_id))
    return ticket, now - filed


def exchange(connection: sa.Connection, run: RunRecord) -> list[Message]:
    """A run's request, each confirmation that it asked for with the reply, and its answer."""
    at = datetime.fromtimestamp(run.created_at, UTC)
    said = [Message(role="customer", text=run.input, at=at)]
    calls = history.calls_of(connection, [run.id])[run.id]
    rows = sa.select(messages).filter_by(run_id=run.id, scope="").order_by(messages.c.position)
    notes = run.progress.states.get("SupportNotes", {})
    asked: list[Proposal] = []
    for row in connection.execute(rows):
        if row.role == "user":
            said.append(Message(role="agent", text=notes.get("asked") or question(asked), at=at))
            said.append(Message(role="customer", text=row.body["content"], at=at))
        turn = (calls[call_id] for call_id in row.body.get("calls", []))
        if run.spec.name == "support":
            asked = [Proposal(**c.edited) for c in turn if c.edited and c.tool in ACTIONS]
    answer = run.answer.removeprefix(notes.get("news") or "")
    if asked and run.ending.get("reason") == "superseded":
        answer = notes.get("asked") or question(asked)
    elif run.spec.name == "support" and run.status in ("cancelled", "failed", "stopped"):
        # The runtime's own account of a stop names tools, and is not for a customer.
        receipts = [c.result for c in calls.values() if c.tool in ACTIONS and c.state == "done"]
        answer = "\n".join([*receipts, say(notes.get("language", ""), "stopped")])
    return [*said, Message(role="agent", text=answer, at=at)] if answer else said


show = partial(helpdesk.show, said_in=exchange)
conversation = partial(helpdesk.conversation, said_in=exchange)
