"""The checks that come before any route, and before a body is read."""

import inspect
import math
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loopcap.server.access import EndUser, Operator, Tokens, Visitor
from loopcap.server.limits import Limits, Throttle
from loopcap.server.refusals import refusal

SignIn = Callable[[Request], Operator | EndUser | Awaitable[Operator | EndUser | None] | None]

_GUARDED = ("/v1", "/metrics")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; frame-ancestors "
)


class Gate:
    """Nothing under /v1 is reached by a stranger, whatever its route declares."""

    def __init__(
        self,
        app: ASGIApp,
        tokens: Tokens,
        limits: Limits,
        origins: Sequence[str],
        sign_in: SignIn | None = None,
    ) -> None:
        self._app, self._tokens, self._limits, self._sign_in = app, tokens, limits, sign_in
        self._throttle = Throttle(limits)
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Routes match the path as it was sent, so that %2F in a thread's id is not a separator.
        scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        prefix, path = scope.get("root_path", ""), scope["path"]
        path = path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
        received, most = 0, self._limits.body_bytes

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers(path))
            await send(message)

        async def receive_counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, most)  # It may not have declared its length.
            return message

        app = self._app
        if path.startswith(_GUARDED):
            try:
                visitor = scope["visitor"] = await self._admit(scope)
                if path == "/v1/runs" or path.endswith("/ag-ui"):
                    most = self._limits.of(visitor).upload_bytes
                _check_size(int(Headers(scope=scope).get("content-length", 0)), most)
            except HTTPException as error:
                app = refusal(error.status_code, str(error.detail), error.headers)
        return await app(scope, receive_counted, send_guarded)

    async def _admit(self, scope: Scope) -> Visitor:
        request = Request(scope)
        visitor = self._tokens.identify(request.headers.get("authorization", ""))
        # One of our tokens that has expired must not become whoever the browser's cookie names.
        if visitor is None and self._sign_in and "x-loopcap-token" not in request.headers:
            visitor = await self._signed_in(self._sign_in, request)
        if visitor is None:
            detail = "The token is missing, wrong or expired. Send `Authorization: Bearer TOKEN`."
            detail = "Sign in to the application first." if self._sign_in else detail
            challenge = 'Bearer realm="application"' if self._sign_in else "Bearer"
            raise HTTPException(401, detail, {"WWW-Authenticate": challenge})
        if wait := math.ceil(self._throttle.wait_for(visitor)):
            rate = self._limits.of(visitor).requests_per_second
            detail = f"Too many requests: the limit is {rate:g} a second. Try again in {wait} s."
            raise HTTPException(429, detail, {"Retry-After": str(wait)})
        return visitor

    async def _signed_in(self, sign_in: SignIn, request: Request) -> Visitor | None:
        if request.method != "GET" and self._is_foreign(request.headers):
            raise HTTPException(403, "A page of another site cannot use this sign-in.")
        found = await run_in_threadpool(sign_in, request)
        match await found if inspect.isawaitable(found) else found:
            case Operator(name):
                return Visitor(name=name)
            case EndUser(owner):
                return Visitor(str(owner))
            case None:
                return None
            case other:
                raise TypeError(f"sign_in must give an Operator, an EndUser or None: {other!r:.60}")

    def _is_foreign(self, headers: Headers) -> bool:
        """A browser sends its cookies with any site's request, so the sender is checked."""
        if (origin := headers.get("origin")) in self._origins:
            return False
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        return origin is not None and urlsplit(origin).netloc != headers.get("host")

    def _headers(self, path: str) -> dict[str, str]:
        framers = " ".join(["'self'", *self._origins]) if path == "/chat" else "'none'"
        return {
            "Content-Security-Policy": _POLICY + framers,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store" if path.startswith(_GUARDED) else "no-cache",
        }


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise HTTPException(413, f"This request's body can have {most:,} bytes. Shorten it.")
