"""What a route can ask for: the service, the visitor, and the things that they may see."""

from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, HTTPException, Path, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from loopcap.server.access import Visitor
from loopcap.server.service import Service
from loopcap.store.inbox import MAX_ID_CHARS
from loopcap.store.records import RunRecord

# The gate checks the token. This only puts it in the OpenAPI document.
BEARER = Depends(HTTPBearer(auto_error=False, description="The operator's or an end user's token."))

InPath = Annotated[str, Path(), AfterValidator(unquote)]
Limit = Annotated[int, Query(ge=1, le=500)]
After = Annotated[
    str | None, Query(max_length=MAX_ID_CHARS, description="The previous page's last id.")
]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS)]


class Body(BaseModel):
    """An unknown field is refused, so that a misspelt one is not ignored in silence."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Download(Response):
    """Bytes that a browser saves and never shows, whatever they hold."""

    media_type = "application/octet-stream"


def download(content: bytes, name: str) -> Download:
    saved_as = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Download(content, headers={"Content-Disposition": saved_as})


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.scope["visitor"]
    return visitor


TheService = Annotated[Service, Depends(_service)]
TheVisitor = Annotated[Visitor, Depends(_visitor)]


async def require_operator(visitor: TheVisitor) -> None:
    if not visitor.is_operator:
        raise HTTPException(403, "Only an operator may do this.")


async def _stream_slot(service: TheService, visitor: TheVisitor) -> AsyncIterator[None]:
    with service.stream_slot(visitor):
        yield


def _run(run_id: InPath, service: TheService, visitor: TheVisitor) -> RunRecord:
    return service.find_run(visitor, run_id)


def _thread(thread_id: InPath, service: TheService, visitor: TheVisitor) -> str:
    with service.db.read() as connection:
        return str(service.find_thread(connection, visitor, thread_id).id)


OPERATOR = Depends(require_operator)
STREAM_SLOT = Depends(_stream_slot)
TheRun = Annotated[RunRecord, Depends(_run)]
TheThread = Annotated[str, Depends(_thread)]
