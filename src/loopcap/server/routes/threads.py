"""Threads, and the decisions that they wait for."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from loopcap.server import queries, views
from loopcap.server.routes.needs import OPERATOR, Body, Limit, TheService, TheThread, TheVisitor
from loopcap.server.routes.runs import Wait, view_after
from loopcap.store import threads
from loopcap.store.decisions import Decisions
from loopcap.text import brief

router = APIRouter(tags=["threads"])


class NewDecisions(Body):
    """Ids from a run's `pending`. `edit` approves a call with other arguments."""

    approve: list[str] = Field(default_factory=list)
    reject: list[str] = Field(default_factory=list)
    done: list[str] = Field(default_factory=list)
    retry: list[str] = Field(default_factory=list)
    edit: dict[str, dict[str, Any]] = Field(default_factory=dict)


@router.get("/threads")
def list_threads(
    service: TheService,
    visitor: TheVisitor,
    limit: Limit = 50,
    agent: Annotated[str | None, Query(max_length=200)] = None,
    after: Annotated[str | None, Query(description="The previous page's last id.")] = None,
) -> list[views.ThreadSummary]:
    """The threads that changed last. A customer gets their own."""
    with service.db.read() as connection:
        found = queries.last_runs(connection, limit, after, owner=visitor.customer_id, agent=agent)
    return [
        views.ThreadSummary(
            thread_id=run.thread_id,
            agent=run.spec.name,
            customer_id=thread.owner,
            runs=run.number,
            updated_at=views.moment(thread.updated_at),
            status=run.status,
            input=brief(run.input, 200),
        )
        for run, thread in found
        if service.shows(visitor, run, thread.owner)
    ]


@router.get("/threads/{thread_id}")
def get_thread(
    thread_id: TheThread,
    service: TheService,
    visitor: TheVisitor,
    limit: Limit = 50,
    up_to: Annotated[int | None, Query(ge=1, description="An answer's `earlier_runs`.")] = None,
) -> views.Thread:
    """The thread's last runs, and their messages."""
    return views.thread(service.db, visitor, thread_id, limit, up_to)


@router.post("/threads/{thread_id}/decisions", status_code=202, dependencies=[OPERATOR])
async def decide(
    thread_id: TheThread,
    decisions: NewDecisions,
    service: TheService,
    visitor: TheVisitor,
    wait: Wait = 0,
) -> views.Run | views.CustomerRun:
    """Decide on calls that wait, all or none, and let the run go on."""
    run = await service.decide(thread_id, Decisions(**dict(decisions)))
    return await view_after(wait, service, visitor, run)


@router.post("/threads/{thread_id}/cancel")
async def cancel_thread(
    thread_id: TheThread, service: TheService, visitor: TheVisitor
) -> views.Run | views.CustomerRun:
    """Stop all that runs or waits on the thread. Answers once it has stopped."""
    run = await asyncio.to_thread(service.find_run, visitor, await service.cancel(thread_id))
    return await view_after(0, service, visitor, run)


@router.get("/inbox", dependencies=[OPERATOR])
def inbox(service: TheService, limit: Limit = 100) -> list[views.Run]:
    """The newest runs with an approval or an unknown action in `pending`."""
    with service.db.read() as connection:
        records = queries.waiting_runs(connection, limit)
        return list(map(views.operator_run, records, threads.outcomes(connection, records)))
