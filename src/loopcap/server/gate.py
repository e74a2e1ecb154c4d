"""The checks that come before any route, and before a body is read."""

import math
from collections.abc import Sequence

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loopcap.server.access import Tokens
from loopcap.server.limits import Limits, Throttle
from loopcap.server.refusals import refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; frame-ancestors "
)


class Gate:
    """Nothing under /v1 is reached without a token, whatever its route declares."""

    def __init__(self, app: ASGIApp, tokens: Tokens, limits: Limits, origins: Sequence[str]):
        self._app, self._tokens, self._limits = app, tokens, limits
        self._throttle = Throttle(limits)
        self._embedders = " ".join(["'self'", *origins])
        self._too_large = f"A body can have {limits.body_bytes:,} bytes. Shorten it."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Routes match the path as it was sent, so that %2F in a thread's id is not a separator.
        path = scope["path"] = scope["raw_path"].decode("latin-1")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers(path))
            await send(message)

        received = 0

        async def receive_counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._limits.body_bytes:  # It did not declare its length.
                raise HTTPException(413, self._too_large)
            return message

        refused = self._check(scope) if path.startswith("/v1") else None
        return await (refused or self._app)(scope, receive_counted, send_guarded)

    def _check(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        visitor = self._tokens.identify(headers.get("authorization", ""))
        if visitor is None:
            detail = "The token is missing, wrong or expired. Send `Authorization: Bearer TOKEN`."
            return refusal(401, detail, {"WWW-Authenticate": "Bearer"})
        if wait := math.ceil(self._throttle.wait_for(visitor)):
            rate = self._limits.of(visitor).requests_per_second
            detail = f"Too many requests: the limit is {rate:g} a second. Try again in {wait} s."
            return refusal(429, detail, {"Retry-After": str(wait)})
        if int(headers.get("content-length", 0)) > self._limits.body_bytes:
            return refusal(413, self._too_large)
        scope["visitor"] = visitor
        return None

    def _headers(self, path: str) -> dict[str, str]:
        return {
            "Content-Security-Policy": _POLICY + (self._embedders if path == "/chat" else "'none'"),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store" if path.startswith("/v1") else "no-cache",
        }
