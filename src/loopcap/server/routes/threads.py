"""Listing, reading, downloading and erasing threads."""

import asyncio
import json
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel

from loopcap.outcome import Status
from loopcap.runtime import runner
from loopcap.server import views
from loopcap.server.routes.needs import (
    OPERATOR,
    After,
    Download,
    Limit,
    TheService,
    TheThread,
    TheVisitor,
    download,
)
from loopcap.server.routes.owners import Erased
from loopcap.server.routes.runs import view_after
from loopcap.store import listing, threads
from loopcap.store.search import finding
from loopcap.text import brief, file_stem

router = APIRouter(tags=["threads"])
Name = Annotated[str | None, Query(max_length=200)]


class Match(BaseModel):
    """The thread's latest run that fits a search, with a piece of its text."""

    run_id: str
    status: Status
    created_at: datetime
    text: str


class ThreadSummary(BaseModel):
    """`title` is the first message, and `input` and `status` are those of the last run.

    `trouble` is how an earlier run went wrong. `replied_at` is when an operator last wrote.
    """

    thread_id: str
    agent: str
    owner: str | None
    customer_id: str | None
    trial: bool
    runs: int
    updated_at: datetime
    title: str
    status: Status
    input: str
    trouble: Status | None
    replied_at: datetime | None
    match: Match | None


def _wanted(
    q: Annotated[str, Query(max_length=500, description="Words that one run must all have.")] = "",
    status: Status | None = None,
    reason: Name = None,
    tool: Name = None,
    failed_tool: Name = None,
    waited: bool = False,
    since: datetime | None = None,
    until: datetime | None = None,
) -> finding.Wanted:
    return finding.Wanted(q.strip(), status, reason, tool, failed_tool, waited, since, until)


@router.get("/threads")
def list_threads(
    service: TheService,
    visitor: TheVisitor,
    wanted: Annotated[finding.Wanted, Depends(_wanted)],
    limit: Limit = 50,
    agent: Name = None,
    owner: Name = None,
    after: After = None,
) -> list[ThreadSummary]:
    """The threads that changed last, or those with a run that matches. End users get their own."""
    scope, found = listing.Scope(owner or None, [agent] if agent else None), None
    if not visitor.is_operator:
        if wanted.reason or wanted.tool or wanted.failed_tool:
            raise HTTPException(403, "Only an operator may filter by reason or by tool.")
        agents = [name for name in service.roster.for_users if name == (agent or name)]
        scope = listing.Scope(visitor.owner, agents, visitor.is_trial)
    if wanted:
        as_owner = not visitor.is_operator
        found = finding.find(service.db, wanted, scope, limit, after, as_owner=as_owner)
    with service.db.read() as connection:
        ids = listing.latest(connection, scope, limit, after) if found is None else list(found)
        return [
            ThreadSummary(
                **{**row._mapping, "input": brief(row.input, 200), "title": brief(row.title, 200)},
                customer_id=row.owner,
                trial=row.is_trial,
                match=Match(**found[row.thread_id]._asdict()) if found else None,
            )
            for row in listing.summaries(connection, ids)
            if visitor.is_operator
            or service.shows(visitor, threads.run_record(connection, row.run_id), row)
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
    return views.thread(service.db, service.roster, visitor, thread_id, limit, up_to)


@router.post("/threads/{thread_id}/cancel")
async def cancel_thread(
    thread_id: TheThread, service: TheService, visitor: TheVisitor
) -> views.Run | views.CustomerRun:
    """Stop all that runs or waits on the thread. Answers once it has stopped."""
    run = await asyncio.to_thread(service.find_run, visitor, await service.cancel(thread_id))
    return await view_after(0, service, visitor, run)


@router.delete("/threads/{thread_id}", dependencies=[OPERATOR])
async def erase_thread(thread_id: TheThread, service: TheService) -> Erased:
    """Erase the thread, with its files and tickets. What is running is stopped first."""
    return Erased(deleted=await runner.delete(service.db, thread_id, None))


@router.get("/threads/{thread_id}/replay", response_class=Download, dependencies=[OPERATOR])
def get_recording(thread_id: TheThread, service: TheService) -> Response:
    """The file that `loopcap export` writes, for `loopcap replay` and `assert_replays`."""
    from loopcap.testing import recording

    text = json.dumps(recording.export(service.db, thread_id).as_data(), indent=2)
    return download(f"{text}\n".encode(), f"{file_stem(thread_id)}.replay.json")


@router.get("/threads/{thread_id}/case", response_class=Download, dependencies=[OPERATOR])
def get_case(thread_id: TheThread, service: TheService) -> Response:
    """The case that `loopcap case` writes, for `loopcap eval`."""
    from loopcap.evals import drafting

    with service.db.read() as connection:
        program = service.program_of(threads.last_run(connection, thread_id))
    text = drafting.as_yaml(drafting.draft(service.db, thread_id, None, program))
    return download(text.encode(), f"{file_stem(thread_id)}.cases.yaml")
