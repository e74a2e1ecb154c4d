"""Refusals, which all have one form: a status and `{"detail": "the cause and the cure"}`."""

import logging
from collections.abc import Mapping

from fastapi import HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException as StarletteException

from loopcap.errors import NotFoundError, UsageError
from loopcap.text import brief, redact, storable

_log = logging.getLogger("loopcap.server")


class Refusal(BaseModel):
    """Nothing was changed. `detail` names the cause and the cure."""

    detail: str


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": storable(detail)}, status, headers)


class BusyError(HTTPException):
    def __init__(self, detail: str) -> None:
        super().__init__(429, detail, {"Retry-After": "1"})


def missing(kind: str, name: str) -> NotFoundError:
    """What is someone else's gets the same words as what does not exist."""
    return NotFoundError(f"There is no {kind} {brief(name, 200)!r}.")


async def explain(request: Request, error: Exception) -> JSONResponse:
    match error:
        case StarletteException():
            return refusal(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            return refusal(422, brief("; ".join(faults), 1000))
        case NotFoundError():
            return refusal(404, str(error))
        case UsageError():
            return refusal(400, redact(str(error)))
    # The words of a database's fault hold its address, which is not for customers.
    _log.error("%s", redact(str(error)))
    detail = "The server cannot do that now, and its log says why. Try again soon."
    return refusal(503, detail, {"Retry-After": "5"})
