"""The way to one MCP server, by pipe or HTTP, and what was seen on it."""

import json
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TextIO

import httpx2
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from loopcap.mcp.config import ServerConfig

KEY_FIELD = "loopcap/idempotency-key"
_log = logging.getLogger("loopcap.mcp")
# Or Python would print the SDK's tracebacks for faults that are reported as results.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Link:
    def __init__(self, server: ServerConfig) -> None:
        self.server = server
        self.has_ended = False
        self.http_status = 0
        self.call_statuses: dict[str, int] = {}  # those that are errors, by idempotency key
        self.last_words: deque[str] = deque(maxlen=3)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        server = self.server
        async with AsyncExitStack() as stack:
            if server.transport == "stdio":
                process = StdioServerParameters(
                    command=server.command, args=server.args, env=server.environment, cwd=server.cwd
                )
                transport = stdio_client(process, stack.enter_context(self._error_log()))
            elif server.transport == "sse":
                transport = sse_client(server.url, httpx_client_factory=self._http_client)
            else:
                transport = streamable_http_client(
                    server.url,
                    http_client=await stack.enter_async_context(self._http_client()),
                    keep_open_on_network_error=True,
                )
            incoming, outgoing = await stack.enter_async_context(transport)
            yield _Watched(incoming, self), outgoing

    def _http_client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST" or self.server.transport == "sse":
                self.http_status = response.status_code
            if response.is_error and response.request.method == "POST":
                with suppress(ValueError, LookupError, TypeError, httpx2.StreamError):
                    key = json.loads(response.request.content)["params"]["_meta"][KEY_FIELD]
                    self.call_statuses[key] = response.status_code

        return httpx2.AsyncClient(
            headers=self.server.headers,
            timeout=httpx2.Timeout(30, read=None),  # Each call has the run's deadline.
            event_hooks={"response": [note]},
        )

    @contextmanager
    def _error_log(self) -> Iterator[TextIO]:
        """A server's stderr goes to the log. Its last lines explain a failure to start."""
        source, sink = os.pipe()

        def read() -> None:
            with os.fdopen(source, errors="replace") as lines:
                while line := self.server.redact(lines.readline(100_000)):
                    self.last_words.append(line.strip())
                    _log.info("%s: %s", self.server.name, line.rstrip())

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            with os.fdopen(sink, "w") as log:
                yield log
        finally:
            reader.join(0.2)


@dataclass
class _Watched:
    """A server's messages. Their end shows that it died while idle, which the SDK does not say."""

    _stream: Any
    _link: Link

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._stream)
        except Exception:
            self._link.has_ended = True
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()
