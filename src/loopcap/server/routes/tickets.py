"""Hand-offs to a person, and customers' tokens."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from loopcap.agents.support import tickets
from loopcap.errors import UsageError
from loopcap.outcome import Ticket
from loopcap.server import views
from loopcap.server.routes.needs import OPERATOR, Body, Id, InPath, Limit, TheService

router = APIRouter(tags=["support"], dependencies=[OPERATOR])


class NewReply(Body):
    text: Annotated[str, Field(min_length=1, max_length=tickets.MAX_REPLY_CHARS)]
    author: Id = "Support"


class NewToken(Body):
    customer_id: Id | int
    expires_in: Annotated[int, Field(ge=1, le=86_400, description="Seconds.")] = 900


class CustomerToken(BaseModel):
    token: str
    customer_id: str
    expires_at: datetime


@router.post("/customer-tokens", status_code=201)
def make_customer_token(new: NewToken, service: TheService) -> CustomerToken:
    """For the shop's backend, which knows who is signed in."""
    if not (agents := service.roster.for_customers()):
        raise UsageError("This server has no support agent for a customer to reach.")
    customer_id = agents[0].owner({"customer_id": new.customer_id})
    token, expires_at = service.tokens.sign(customer_id, new.expires_in)
    return CustomerToken(token=token, customer_id=customer_id, expires_at=expires_at)


@router.get("/tickets")
def list_tickets(
    service: TheService,
    status: Literal["open", "handed_back", "closed", "all"] = "open",
    limit: Limit = 100,
) -> list[Ticket]:
    return tickets.list_tickets(service.db, None if status == "all" else status, limit)


@router.get("/tickets/{ticket_id}")
def get_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    return tickets.show(service.db, ticket_id)


@router.post("/tickets/{ticket_id}/replies", status_code=201)
def reply_to_ticket(ticket_id: InPath, new: NewReply, service: TheService) -> views.Message:
    """Write to the customer. The thread stays with the operator."""
    return views.Message(**dict(tickets.reply(service.db, ticket_id, new.text, new.author)))


@router.post("/tickets/{ticket_id}/hand-back")
def hand_back_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    """Let the agent answer the thread again."""
    return tickets.hand_back(service.db, ticket_id)


@router.post("/tickets/{ticket_id}/close")
def close_ticket(ticket_id: InPath, service: TheService) -> Ticket:
    """Mark the ticket as solved, which also hands its thread back."""
    return tickets.close(service.db, ticket_id)
