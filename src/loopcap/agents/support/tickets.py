"""The help desk, with the support agent's own words for the confirmations that it asked for."""

from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.wording import question
from loopcap.agents.support.tools import ACTIONS
from loopcap.store import helpdesk, history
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
from loopcap.store.schema import messages

__all__ = [
    "Message",
    "close",
    "conversation",
    "exchange",
    "hand_back",
    "list_tickets",
    "open_on",
    "reopen",
    "reply",
    "show",
    "unread_replies",
]


def exchange(connection: sa.Connection, run: RunRecord) -> list[Message]:
    """A run's request, each confirmation that it asked for with the reply, and its answer."""
    at = datetime.fromtimestamp(run.created_at, UTC)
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


show = partial(helpdesk.show, said_in=exchange)
conversation = partial(helpdesk.conversation, said_in=exchange)
