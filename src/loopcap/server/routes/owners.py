"""End users: who is asking, their tokens, and erasing them."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from loopcap.errors import UsageError
from loopcap.runtime import runner
from loopcap.server import queries, views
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
from loopcap.store.inbox import MAX_ID_CHARS
from loopcap.text import storable

router = APIRouter(tags=["owners"])


class NewToken(Body):
    """Name the end user as `owner` or as `customer_id`. A `trial` token has threads of its own."""

    owner: Id | int | None = None
    customer_id: Id | int | None = None
    expires_in: Annotated[int, Field(ge=1, le=86_400, description="Seconds.")] = 900
    trial: bool = False


class CustomerToken(BaseModel):
    token: str
    owner: str
    customer_id: str
    expires_at: datetime


class Chat(BaseModel):
    agent: str
    title: str
    greeting: str
    takes_files: bool


class Me(BaseModel):
    """An operator has no `owner`."""

    owner: str | None
    name: str | None
    trial: bool
    chats: list[Chat]


class Owner(BaseModel):
    owner: str
    threads: int
    updated_at: datetime


class Erased(BaseModel):
    deleted: int  # threads


@router.get("/me")
def whoami(service: TheService, visitor: TheVisitor) -> Me:
    """Who is asking, and the agents that end users may talk to."""
    chats = []
    for name in service.roster.for_users:
        serving, model = service.roster.serving(name), service.roster.named(name).loop.model
        words = {"title": serving.title, "greeting": serving.greeting}
        chats.append(Chat(agent=name, takes_files=model.profile.images, **words))
    return Me(owner=visitor.owner, name=visitor.name, trial=visitor.is_trial, chats=chats)


@router.post("/customer-tokens", status_code=201, dependencies=[OPERATOR])
def make_customer_token(new: NewToken, service: TheService) -> CustomerToken:
    """For your backend, which knows who is signed in."""
    if not service.roster.for_users:
        raise UsageError("No agent here is open to end users. Serve one with --chat NAME.")
    named = {str(given) for given in (new.owner, new.customer_id) if given is not None}
    owner = named.pop() if len(named) == 1 else ""
    if not (owner.strip() and owner.isprintable() and len(owner) <= MAX_ID_CHARS):
        raise UsageError(
            f"Name one end user, as an `owner` of 1 to {MAX_ID_CHARS} printable characters."
        )
    token, expires_at = service.tokens.sign(owner, new.expires_in, new.trial)
    return CustomerToken(token=token, owner=owner, customer_id=owner, expires_at=expires_at)


@router.get("/owners", dependencies=[OPERATOR])
def list_owners(service: TheService, limit: Limit = 100, after: After = None) -> list[Owner]:
    """Everybody who has a thread, in the order of their ids."""
    with service.db.read() as connection:
        return [
            Owner(owner=row.owner, threads=row.threads, updated_at=views.moment(row.updated_at))
            for row in queries.owners(connection, limit, after)
        ]


@router.delete("/owners/{owner}", dependencies=[OPERATOR])
async def erase_owner(owner: InPath, service: TheService) -> Erased:
    """Erase all that is stored of an owner. What is running is stopped first."""
    return Erased(deleted=await runner.delete(service.db, None, storable(owner)))
