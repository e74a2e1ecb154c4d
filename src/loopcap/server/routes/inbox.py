"""What waits for a person, and their decisions on it."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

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
from loopcap.server.routes.runs import Wait, view_after
from loopcap.store import threads
from loopcap.store.decisions import Decisions

router = APIRouter(tags=["decisions"])


class NewDecisions(Body):
    """Ids from a run's `pending`. `edit` approves a call with other arguments, and `reject` may
    give each id a reason. `by` is recorded as who decided, unless a sign-in knows better."""

    approve: list[str] = Field(default_factory=list)
    reject: list[str] | dict[str, str] = Field(default_factory=dict[str, str])
    done: list[str] = Field(default_factory=list)
    retry: list[str] = Field(default_factory=list)
    edit: dict[str, dict[str, Any]] = Field(default_factory=dict)
    answers: dict[str, Any] = Field(default_factory=dict)
    by: Id | None = None


class Waiting(views.Run):
    owner: str | None
    trial: bool


class Counts(BaseModel):
    """The calls in the inbox, the open tickets, and those of them with an unanswered message."""

    inbox: int
    tickets: int
    unanswered: int


@router.post("/threads/{thread_id}/decisions", status_code=202)
async def decide(
    thread_id: InPath,
    decisions: NewDecisions,
    service: TheService,
    visitor: TheVisitor,
    wait: Wait = 0,
) -> views.Run | views.CustomerRun:
    """Decide on calls that wait, all or none. An end user can only answer their `questions`."""
    run = await service.decide(visitor, thread_id, Decisions(**dict(decisions)))
    return await view_after(wait, service, visitor, run)


@router.get("/inbox", dependencies=[OPERATOR])
def inbox(
    service: TheService,
    limit: Limit = 100,
    after: After = None,
    first: Literal["newest", "oldest"] = "newest",
) -> list[Waiting]:
    """The runs with an approval, a question or an unknown action in `pending`."""
    found = []
    with service.db.read() as connection:
        records = queries.waiting_runs(connection, service.roster, limit, after, first == "oldest")
        for record, outcome in zip(records, threads.outcomes(connection, records), strict=True):
            run = views.operator_run(service.roster, record, outcome)
            thread = threads.find(connection, record.thread_id)
            found.append(Waiting(**dict(run), owner=thread.owner, trial=thread.is_trial))
    return found


@router.get("/counts", dependencies=[OPERATOR])
def count_waiting(service: TheService) -> Counts:
    with service.db.read() as connection:
        return Counts(
            inbox=sum(queries.waiting_calls(connection, service.roster).values()),
            tickets=queries.open_tickets(connection),
            unanswered=queries.open_tickets(connection, unanswered=True),
        )
