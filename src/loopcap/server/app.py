"""The application: the API behind its gate, and the console's files."""

import mimetypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from loopcap.errors import LoopcapError, UsageError
from loopcap.extras import version
from loopcap.server.gate import Gate, SignIn
from loopcap.server.refusals import Refusal, explain
from loopcap.server.routes import agents, agui, inbox, overview, owners, runs, threads, tickets
from loopcap.server.routes.needs import BEARER
from loopcap.server.service import Service
from loopcap.store.threads import find

CONSOLE = Path(__file__).with_name("console")
_ORIGIN = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?")
_REFUSED = {"model": Refusal, "content": {"application/json": {}}}
_REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": _REFUSED, 503: _REFUSED}


def create_app(
    service: Service, origins: Sequence[str] = (), sign_in: SignIn | None = None
) -> FastAPI:
    """Pages on `origins` may call the API, and frame the customer's chat."""
    allowed = [_origin(given) for given in origins]
    app = FastAPI(
        title="loopcap",
        version=version(),
        docs_url=None,  # These two pages would load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    api = APIRouter(prefix="/v1", dependencies=[BEARER], responses=_REFUSALS)
    for module in (agents, runs, threads, inbox, owners, tickets, overview, agui):
        api.include_router(module.router)
    app.include_router(api)
    app.include_router(overview.prometheus, dependencies=[BEARER], responses=_REFUSALS)
    for kind in (HTTPException, RequestValidationError, LoopcapError):
        app.add_exception_handler(kind, explain)

    @app.get("/healthz", responses={503: _REFUSED})
    def health() -> dict[str, str]:
        """Whether the database answers. This needs no token."""
        with service.db.read() as connection:
            find(connection, "")
        return {"status": "ok"}

    app.add_route("/", lambda _: FileResponse(CONSOLE / "index.html"))
    app.add_route("/chat", lambda _: FileResponse(CONSOLE / "chat.html"))
    app.mount("/console", StaticFiles(directory=CONSOLE))
    # Windows takes media types from its registry, and a module needs the right one.
    mimetypes.add_type("text/javascript", ".js")

    # The last is outermost: a browser's preflight has no token.
    app.add_middleware(Gate, service.tokens, service.limits, allowed, sign_in)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=allowed,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["Authorization", "Idempotency-Key", "Last-Event-ID"],
        expose_headers=["Retry-After"],
    )
    return app


def _origin(given: str) -> str:
    """As a browser writes it."""
    origin = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", given.lower().rstrip("/"))
    if not _ORIGIN.fullmatch(origin):
        raise UsageError(f"{given!r} is not an origin. Write it as https://shop.example.")
    return origin
