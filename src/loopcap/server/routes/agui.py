"""The AG-UI endpoint: its request becomes decisions or a message, and its events a translation."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from ag_ui import core as ag
from fastapi import APIRouter, Depends
from fastapi.sse import EventSourceResponse, ServerSentEvent

from loopcap.errors import UsageError
from loopcap.events import RunEnded, ToolFinished
from loopcap.inputs import decoded_files
from loopcap.server import views
from loopcap.server.access import Visitor
from loopcap.server.agui import Translator, decisions_in
from loopcap.server.routes.needs import (
    STREAM_SLOT,
    InPath,
    TheService,
    TheVisitor,
)
from loopcap.server.service import Incoming, Service
from loopcap.store import history
from loopcap.store.database import Database
from loopcap.store.records import PREVIEW_CHARS, RunRecord

T = TypeVar("T")
router = APIRouter(tags=["ag-ui"])


@dataclass
class _Accepted:
    request: ag.RunAgentInput
    runs: list[tuple[RunRecord, int]]  # each with the id of the last event that the client has


async def _accept(
    agent: InPath, request: ag.RunAgentInput, service: TheService, visitor: TheVisitor
) -> _Accepted:
    """The thread is the record, so only the newest message of the client's history is read."""
    last = request.messages[-1] if request.messages else None
    text = _text_of(last) if isinstance(last, ag.UserMessage) else None
    if text is None and not request.resume:
        raise UsageError("There is nothing to do. End `messages` with the user's, or `resume`.")
    if not (request.thread_id + request.run_id).isprintable():
        raise UsageError("threadId and runId must be printable.")
    runs = []
    if request.resume:
        decisions = replace(decisions_in(request.resume), by=_prop(request, "by", str))
        run = await service.decide(visitor, request.thread_id, decisions)
        runs.append((run, run.last_event))
    if isinstance(last, ag.UserMessage) and text is not None:
        key = hashlib.sha256(f"ag-ui {last.id!a}".encode()).hexdigest()
        context, owner = _prop(request, "context", dict) or {}, _prop(request, "owner", str)
        files = await asyncio.to_thread(_files_of, last)
        sent = Incoming(text, agent, request.thread_id, context, key, owner, files)
        run = await service.send(visitor, sent)
        # A typed yes goes on with a run whose start the client has seen.
        runs.append((run, 0 if run.input == text else run.last_event))
    return _Accepted(request, runs)


@router.post(
    "/agents/{agent}/ag-ui", response_class=EventSourceResponse, dependencies=[STREAM_SLOT]
)
async def run_ag_ui(
    accepted: Annotated[_Accepted, Depends(_accept)], service: TheService, visitor: TheVisitor
) -> AsyncIterator[ServerSentEvent]:
    """Run an agent for an AG-UI client. Whatever waits for a person is an interrupt."""
    async with aclosing(_translated(accepted, service, visitor)) as events:
        async for event in events:
            yield ServerSentEvent(raw_data=event.model_dump_json(by_alias=True))


async def _translated(
    accepted: _Accepted, service: Service, visitor: Visitor
) -> AsyncGenerator[ag.BaseEvent, None]:
    translator = Translator(accepted.request.thread_id, accepted.request.run_id)
    yield translator.started()
    for run, after in accepted.runs:
        ended = None
        async with aclosing(service.feed.follow(run.id, after)) as events:
            async for _, event in events:
                if isinstance(event, RunEnded):
                    ended = views.run(service.roster, visitor, run, event.outcome)
                elif visitor.is_operator:
                    if isinstance(event, ToolFinished) and len(event.preview) > PREVIEW_CHARS:
                        event.preview = await asyncio.to_thread(_result, service.db, run, event.id)
                    for translated in translator.step(event):
                        yield translated
        if ended is None:
            message = "The stream was cut, and the run goes on. Send the same message again."
            yield ag.RunErrorEvent(message=message, code="unavailable")
            return
        for translated in translator.answer(ended):
            yield translated
    assert ended is not None
    yield translator.finished(ended)


def _text_of(message: ag.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(part.text for part in message.content if isinstance(part, ag.TextPart))


def _files_of(message: ag.UserMessage) -> list[dict[str, Any]]:
    parts = [] if isinstance(message.content, str) else message.content
    sources = [part.source for part in parts if not isinstance(part, ag.TextPart)]
    sent = [("", source.value) for source in sources if isinstance(source, ag.DataSource)]
    if len(sent) < len(sources):
        raise UsageError("The server fetches no files. Send each as a source of the type `data`.")
    return decoded_files(sent)


def _prop(request: ag.RunAgentInput, name: str, kind: type[T]) -> T | None:
    props = request.forwarded_props
    value = props.get(name) if isinstance(props, dict) else None
    if value is None or isinstance(value, kind):
        return value
    raise UsageError(f"forwardedProps.{name} must be {'text' if kind is str else 'an object'}.")


def _result(db: Database, run: RunRecord, call_id: str) -> str:
    with db.read() as connection:
        return history.calls_of(connection, [run.id])[run.id][call_id].result
