"""Starting, following and cancelling runs."""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from loopcap.events import RunEnded
from loopcap.inputs import MAX_FILES, decoded_files
from loopcap.server import views
from loopcap.server.access import Visitor
from loopcap.server.refusals import BusyError, missing
from loopcap.server.routes.needs import (
    STREAM_SLOT,
    Body,
    Download,
    Id,
    TheRun,
    TheService,
    TheVisitor,
    download,
)
from loopcap.server.service import Incoming, Service
from loopcap.store import history
from loopcap.store.inbox import MAX_ID_CHARS
from loopcap.store.records import RunRecord

router = APIRouter(tags=["runs"])
Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the run to end.")]


class NewFile(Body):
    """An image or a PDF."""

    data: Annotated[str, Field(description="Its bytes in base64.")]
    name: Annotated[str, Field(max_length=200)] = ""


class NewRun(Body):
    """Without `thread_id`, a new thread is made. The operator names a new thread's `agent`.

    A `trial` is a thread that an operator writes in an owner's name. The owner never sees it.
    """

    message: str
    agent: Id | None = None
    thread_id: Id | None = None
    context: dict[str, Any] | None = None
    owner: Id | None = None
    files: Annotated[list[NewFile], Field(max_length=MAX_FILES, default_factory=list)]
    trial: bool = False


@router.post("/runs", status_code=202)
async def start_run(
    new: NewRun,
    service: TheService,
    visitor: TheVisitor,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=MAX_ID_CHARS)] = None,
    wait: Wait = 0,
) -> views.Run | views.CustomerRun:
    """Send a message. Sent again with the same key, it gives the same run."""
    sent = [(file.name, file.data) for file in new.files]
    files = await asyncio.to_thread(decoded_files, sent) if sent else []
    where = (new.agent, new.thread_id, new.context or {}, idempotency_key, new.owner)
    run = await service.send(visitor, Incoming(new.message, *where, files, new.trial))
    return await view_after(wait, service, visitor, run)


@router.get("/runs/{run_id}")
async def get_run(
    run: TheRun, service: TheService, visitor: TheVisitor, wait: Wait = 0
) -> views.Run | views.CustomerRun:
    return await view_after(wait, service, visitor, run)


@router.get("/runs/{run_id}/events", response_class=EventSourceResponse, dependencies=[STREAM_SLOT])
async def stream_events(
    run: TheRun,
    service: TheService,
    visitor: TheVisitor,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """The run's events after `Last-Event-ID`. The last, `run_ended`, is all a customer gets."""
    async with aclosing(service.feed.follow(run.id, last_event_id)) as events:
        async for number, event in events:
            if isinstance(event, RunEnded):
                outcome = await asyncio.to_thread(
                    views.current_run, service.db, service.roster, visitor, run, event.outcome
                )
                yield ServerSentEvent(event=event.type, data=views.Ended(outcome=outcome))
            elif visitor.is_operator:
                yield ServerSentEvent(
                    id=str(number) if number else None, event=event.type, data=event
                )


@router.get("/runs/{run_id}/files/{number}", response_class=Download)
def get_file(run: TheRun, number: Annotated[int, Path(ge=0)], service: TheService) -> Response:
    """A file that came with the run's message. They count from 0."""
    with service.db.read() as connection:
        files = history.bodies(connection, run.id, history.FILES)
    if number >= len(files) or "base64" not in files[number]:
        raise missing("file", str(number))
    file = files[number]
    name = views.file_name(number, file.get("mime_type"), file.get("extras", {}).get("filename"))
    return download(b64decode(file["base64"]), name)


@router.post("/runs/{run_id}/cancel")
async def cancel_run(
    run: TheRun, service: TheService, visitor: TheVisitor
) -> views.Run | views.CustomerRun:
    """Answers once the run has stopped. A run that is over stays as it is."""
    await service.cancel(run.thread_id, run.id)
    return await view_after(0, service, visitor, run)


async def view_after(
    seconds: float, service: Service, visitor: Visitor, run: RunRecord
) -> views.Run | views.CustomerRun:
    """The run once it has ended, or as it is after that long."""
    if seconds:
        # The message may be stored already, so with no slot free the answer is only early.
        with suppress(TimeoutError, BusyError), service.stream_slot(visitor):
            following = aclosing(service.feed.follow(run.id, run.last_event))
            async with asyncio.timeout(seconds), following as events:
                async for _, event in events:
                    if isinstance(event, RunEnded):
                        if event.outcome.status == "waiting":
                            break
                        return views.run(service.roster, visitor, run, event.outcome)
    return await asyncio.to_thread(views.current_run, service.db, service.roster, visitor, run)
