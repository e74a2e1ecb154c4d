"""Posting JSON to a model server."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from typing import Any

import httpx2
from pydantic_core import from_json

from loopcap.errors import ModelError
from loopcap.text import brief, redact

# For each event loop, since connections cannot move between loops: clients, and their requests.
_clients: dict[tuple[asyncio.AbstractEventLoop, bool], dict[httpx2.AsyncClient, int]] = {}
_CLIENT_REQUESTS = 64  # A client looks at all of its connections twice for each request.
_LARGEST_EVENT = 64 * 2**20
END = "[DONE]"


class ProviderError(ModelError):
    """A server's refusal. It has the attributes of the provider SDKs' own errors."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        body = body[0] if isinstance(body, list) and body else body  # Gemini sends a list.
        error = body.get("error", body) if isinstance(body, dict) else body
        super().__init__(f"HTTP {status}: {brief(redact(_message_of(error)), 400)}")
        self.status_code, self.body, self.headers = status, error, headers or {}


def _message_of(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    said = str(error.get("message") or error.get("detail") or error)
    more = error.get("metadata")  # A router keeps the cause here.
    return f"{said}: {more['raw']}" if isinstance(more, dict) and more.get("raw") else said


def broken_reply(what: str) -> ProviderError:
    return ProviderError(502, f"the reply {what}")


def reported(error: Any) -> ProviderError:
    """Return the error that a server sent with status 200, or in mid-stream."""
    fields = error if isinstance(error, dict) else {}
    status = fields.get("status_code", fields.get("code"))
    if not isinstance(status, int):
        kind = f"{status} {fields.get('type')}"
        status = 429 if "rate_limit" in kind else 400 if "invalid" in kind else 502
    return ProviderError(status, {"error": error})


def parse(text: bytes | str) -> dict[str, Any]:
    try:
        document = from_json(text)
    except ValueError:
        raise broken_reply("was cut off, or is not JSON") from None
    if not isinstance(document, dict):
        raise broken_reply("is not a JSON object")
    if error := document.get("error"):
        raise reported(error)
    return document


async def documents(response: httpx2.Response) -> AsyncIterator[dict[str, Any]]:
    """Yield the events of a stream, with {END: True} for its end mark, or else the one reply."""
    if "event-stream" not in response.headers.get("content-type", ""):
        whole = await response.aread()
        if not whole.lstrip().startswith((b"data:", b"event:", b":")):
            yield parse(whole)
            return
        response.headers["content-type"] = "text/event-stream"  # A gateway mislabelled it.
    async for event in httpx2.EventSource(response, _LARGEST_EVENT):
        if data := event.data.strip():
            yield {END: True} if data == END else parse(data)


@asynccontextmanager
async def post(
    url: str, body: bytes, headers: Mapping[str, str], key: str | None
) -> AsyncIterator[httpx2.Response]:
    headers = {"Content-Type": "application/json", **headers}
    async with (
        _client(secure=url.startswith("https:")) as client,
        client.stream("POST", _parsed(url), content=body, headers=headers) as response,
    ):
        if not response.is_success:
            await response.aread()
            text = redact(response.text, key)
            try:
                refusal = from_json(text)
            except ValueError:
                refusal = text
            raise ProviderError(response.status_code, refusal, response.headers)
        yield response


@asynccontextmanager
async def _client(*, secure: bool) -> AsyncIterator[httpx2.AsyncClient]:
    """Lend the first client that has room. All but the very first are closed once idle."""
    clients = _clients.setdefault((asyncio.get_running_loop(), secure), {})
    client = next((each for each, busy in clients.items() if busy < _CLIENT_REQUESTS), None)
    if client is None:
        for closed in [other for other in list(_clients) if other[0].is_closed()]:
            _clients.pop(closed, None)
        client = httpx2.AsyncClient(
            verify=_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=httpx2.Timeout(600, connect=10),
            limits=httpx2.Limits(max_connections=None),
        )
    clients[client] = clients.get(client, 0) + 1
    try:
        yield client
    finally:
        clients[client] -= 1
        if not clients[client] and client is not next(iter(clients)):
            del clients[client]
            await client.aclose()


_certificates = cache(httpx2.create_ssl_context)
_parsed = lru_cache(httpx2.URL)
