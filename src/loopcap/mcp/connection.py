"""A connection to one MCP server, made again whenever it is lost.

All connections live on one event loop of their own, so any thread and any loop can use them.
"""

import asyncio
import atexit
import contextvars
import os
import threading
import weakref
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import cache
from typing import Any, TypeVar

import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from loopcap.errors import ToolError
from loopcap.mcp.config import ServerConfig
from loopcap.mcp.link import KEY_FIELD, Link
from loopcap.text import brief

T = TypeVar("T")

START_SECONDS = 60.0
PROBE_SECONDS = 5.0
MAX_PAGES = 100
_EXIT_SECONDS = 10
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_REFUSALS = (
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.INVALID_PARAMS,
    types.METHOD_NOT_FOUND,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.URL_ELICITATION_REQUIRED,
)
# Statuses that turn a request away unread. A timeout or a conflict does not say that.
_TURNED_AWAY = {
    **dict.fromkeys((400, 402, 404, 405, 406, 410, 413, 415, 422, 431), ""),
    **dict.fromkeys((401, 403, 407), " Its credentials in the MCP configuration need renewing."),
    429: " It gets too many requests. Try again later.",
}
_sessions: set["_Session"] = set()


class McpCallError(ConnectionError):
    """A call reached its server and got no result, so it may have happened."""


class Connection:
    def __init__(self, server: ServerConfig) -> None:
        self.server = server
        self._session: _Session | None = None
        self._lock = asyncio.Lock()
        self._is_suspect = False

    async def tools(self) -> list[types.Tool]:
        return (await self._live()).tools

    @property
    def instructions(self) -> str:
        return self._session.instructions if self._session else ""

    async def call(self, name: str, args: dict[str, Any], key: str) -> types.CallToolResult:
        """Raise ToolError only if the call surely did not run."""
        meta: Any = {KEY_FIELD: key}
        for _ in range(2):
            session = await self._live()
            try:
                return await session.client.call_tool(name, args, meta=meta)
            except asyncio.CancelledError:
                self._is_suspect = True
                raise
            except SessionNotFoundError:
                session.close()  # The server has restarted, and refused the call unread.
            except Exception as error:
                raise self._failure(session, error, key) from None
            finally:
                session.link.call_statuses.pop(key, None)
        raise ToolError(f"The MCP server {self.server.name} keeps forgetting its session.")

    async def close(self) -> None:
        if self._session:
            self._session.close()

    def _failure(self, session: "_Session", error: Exception, key: str) -> Exception:
        status = session.link.call_statuses.get(key, 0)  # Not the link's last: calls overlap.
        named, why = f"MCP server {self.server.name}", session.explain(error, status)
        if status in _TURNED_AWAY:
            return ToolError(f"The {named} refused the call: {why}.{_TURNED_AWAY[status]}")
        cause = error.__cause__
        # A GET that cannot connect was resuming the response to a call that did arrive.
        if isinstance(cause, _UNSENT) and cause.request.method == "POST":
            return ToolError(f"Cannot reach the {named}: {why}.")
        if isinstance(error, ConnectionClosedError):
            return McpCallError(f"the {named} went away during the call")
        if isinstance(error, MCPError) and error.code in _REFUSALS and status < 500:
            pages = self.server.redact(" ".join(_pages_to_visit(error)))
            return ToolError(f"The {named} refused the call: {why}. {brief(pages, 1000)}".strip())
        return McpCallError(f"the {named} failed: {why}")

    async def _live(self) -> "_Session":
        if self._session and self._session.loop is not asyncio.get_running_loop():
            self._session, self._lock = None, asyncio.Lock()  # It is the parent's, after a fork.
        async with self._lock:
            if self._session and self._is_suspect:
                await self._session.close_if_stuck()
            self._is_suspect = False
            if self._session is None or self._session.is_over:
                await self.close()
                self._session = _Session(self.server)
                # A server lives as long as its tools do.
                weakref.finalize(self, _close_soon, self._session).atexit = False
            session = self._session
        # A caller who runs out of time leaves the server starting, for the next one.
        if problem := await asyncio.shield(session.started):
            raise ToolError(f"Cannot connect to the MCP server {self.server.name}: {problem}.")
        return session


class _Session:
    """One life of a server. A task of its own enters and leaves the SDK's contexts."""

    client: Client

    def __init__(self, server: ServerConfig) -> None:
        self.server = server
        self.tools: list[types.Tool] = []
        self.instructions = ""
        self.loop = asyncio.get_running_loop()
        self.started: asyncio.Future[str | None] = self.loop.create_future()  # or why not
        self._closing = asyncio.Event()
        self.link = Link(server)
        self._deadline = asyncio.timeout(START_SECONDS)
        self.task = self.loop.create_task(self._hold(), context=contextvars.Context())
        _sessions.add(self)
        self.task.add_done_callback(lambda _: _sessions.discard(self))

    @property
    def is_over(self) -> bool:
        return self._closing.is_set() or self.link.has_ended

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            if not self.started.done():
                with suppress(RuntimeError):  # The handshake has not begun, or is over.
                    self._deadline.reschedule(0)

    async def close_if_stuck(self) -> None:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self.client.session.list_tools()
        except Exception:
            self.close()

    def explain(self, error: BaseException, status: int) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if status >= 400:  # An error's own text may quote the URL, with its key.
            return f"it answered HTTP {status}"
        error = error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error
        return brief(self.server.redact(str(error)), 500).rstrip(".") or type(error).__name__

    async def _hold(self) -> None:
        problem = "it was closed"
        try:
            async with AsyncExitStack() as stack:
                try:
                    await self._start(stack)
                except TimeoutError:
                    problem = f"it did not answer within {START_SECONDS:g} seconds"
                else:
                    self.started.set_result(None)
                    await self._closing.wait()
        except Exception as error:
            problem = self.explain(error, self.link.http_status)
        finally:
            self._closing.set()
            if not self.started.done():
                said = brief(" ".join(self.link.last_words), 500).rstrip(".")
                self.started.set_result(f"{problem}. It said: {said}" if said else problem)

    async def _start(self, stack: AsyncExitStack) -> None:
        # An action that succeeded must not look lost because its result misses a schema.
        client = Client(self.link.open(), validate_tool_results=False, cache=None)
        async with self._deadline:
            self.client = await stack.enter_async_context(client)
            self.instructions = self.server.redact(client.instructions or "").strip()
            cursor = None
            for _ in range(MAX_PAGES * bool(client.server_capabilities.tools)):
                page = await client.list_tools(cursor=cursor)
                self.tools += page.tools
                if not (cursor := page.next_cursor):
                    return
        if cursor:
            raise ValueError(f"it lists more than {MAX_PAGES} pages of tools")


def _pages_to_visit(error: MCPError) -> Iterator[str]:
    data = error.error.data
    for asked in data.get("elicitations") or () if isinstance(data, dict) else ():
        if isinstance(asked, dict) and asked.get("url"):
            yield f"The user must first open {asked['url']} ({asked.get('message', 'to go on')})"


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="loopcap-mcp", daemon=True).start()
    atexit.register(lambda: os.getpid() == process and submit(_close_all()).result())
    return loop


def _close_soon(session: _Session) -> None:
    session.loop.call_soon_threadsafe(session.close)


async def _close_all() -> None:
    if ours := [session for session in _sessions if session.loop is asyncio.get_running_loop()]:
        for session in ours:
            session.close()
        await asyncio.wait([session.task for session in ours], timeout=_EXIT_SECONDS)
