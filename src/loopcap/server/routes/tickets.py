"""Hand-offs to a person."""

from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import Field

from loopcap.outcome import Ticket
from loopcap.server import views
from loopcap.server.routes.needs import (
    OPERATOR,
    After,
    Body,
    Id,
    InPath,
    Limit,
    TheService,
    TheVisitor,
)
from loopcap.store import helpdesk
from loopcap.store.records import RunRecord

router = APIRouter(tags=["tickets"], dependencies=[OPERATOR])


class NewReply(Body):
    text: Annotated[str, Field(min_length=1, max_length=helpdesk.MAX_REPLY_CHARS)]
    author: Id | None = None


@router.get("/tickets")
def list_tickets(
    service: TheService,
    status: Literal["open", "handed_back", "closed", "all"] = "open",
    limit: Limit = 100,
    after: After = None,
) -> list[Ticket]:
    return helpdesk.list_tickets(service.db, None if status == "all" else status, limit, after)


@router.get("/tickets/{ticket_id}")
def get_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    def said_in(connection: sa.Connection, run: RunRecord) -> list[helpdesk.Message]:
        return service.roster.serving(run.spec.name).exchange(connection, run)

    return helpdesk.show(service.db, ticket_id, said_in)


@router.post("/tickets/{ticket_id}/replies", status_code=201)
def reply_to_ticket(
    ticket_id: InPath, new: NewReply, service: TheService, visitor: TheVisitor
) -> views.Message:
    """Write to the customer. The thread stays with the operator."""
    author = visitor.name or new.author or "Support"
    return views.Message(**dict(helpdesk.reply(service.db, ticket_id, new.text, author)))


@router.post("/tickets/{ticket_id}/hand-back")
def hand_back_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    """Let the agent answer the thread again."""
    return helpdesk.hand_back(service.db, ticket_id)


@router.post("/tickets/{ticket_id}/close")
def close_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    """Mark the ticket as solved, which also hands its thread back."""
    return helpdesk.close(service.db, ticket_id)


@router.post("/tickets/{ticket_id}/reopen")
def reopen_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    """Undo a close or a hand-back."""
    return helpdesk.reopen(service.db, ticket_id)
