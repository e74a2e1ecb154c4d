"""Posting JSON to a model server."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
from pydantic import SecretStr
from pydantic_core import from_json, to_json

from loopcap.errors import ModelError
from loopcap.text import brief, redact

_clients: dict[tuple[asyncio.AbstractEventLoop, bool], httpx2.AsyncClient] = {}


class ProviderError(ModelError):
    """A server's refusal. It has the attributes of the provider SDKs' own errors."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        error = body.get("error", body) if isinstance(body, dict) else body
        said = error.get("message", error) if isinstance(error, dict) else error
        super().__init__(f"HTTP {status}: {brief(redact(str(said)), 400)}")
        self.status_code, self.body, self.headers = status, error, headers or {}


def broken_reply(what: str) -> ProviderError:
    return ProviderError(502, f"the reply {what}")


def parse(text: bytes | str) -> dict[str, Any]:
    try:
        document = from_json(text)
    except ValueError:
        raise broken_reply("was cut off, or is not JSON") from None
    if not isinstance(document, dict):
        raise broken_reply("is not a JSON object")
    if error := document.get("error"):  # Some servers send one with status 200, or in mid-stream.
        status = error.get("status_code", error.get("code")) if isinstance(error, dict) else None
        raise ProviderError(status if isinstance(status, int) else 502, document)
    return document


@asynccontextmanager
async def post(url: str, body: object, key: SecretStr | None) -> AsyncIterator[httpx2.Response]:
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key.get_secret_value()}"
    client = _client(secure=url.startswith("https:"))
    async with client.stream("POST", url, content=to_json(body), headers=headers) as response:
        if not response.is_success:
            await response.aread()
            text = redact(response.text, key.get_secret_value() if key else None)
            try:
                refusal = from_json(text)
            except ValueError:
                refusal = text
            raise ProviderError(response.status_code, refusal, response.headers)
        yield response


def _client(*, secure: bool) -> httpx2.AsyncClient:
    """One pool for each event loop, since connections cannot move between loops."""
    key = (asyncio.get_running_loop(), secure)
    if key not in _clients:
        for closed in [other for other in list(_clients) if other[0].is_closed()]:
            _clients.pop(closed, None)
        _clients[key] = httpx2.AsyncClient(
            verify=_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=httpx2.Timeout(600, connect=10),
            limits=httpx2.Limits(max_connections=None),
        )
    return _clients[key]


_certificates = cache(httpx2.create_ssl_context)
