"""Running for a caller who waits. Unlike a server's run, this one is cancelled with its caller."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, Protocol

from loopcap.blocking import blocking, uninterrupted
from loopcap.errors import StoreError
from loopcap.events import Event, Listener, RunEnded
from loopcap.outcome import Outcome
from loopcap.runtime import runner
from loopcap.runtime.runner import Host
from loopcap.store import threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.inbox import Message
from loopcap.store.records import RunRecord


class Recipient(Protocol):
    async def accept(self, db: Database, message: Message, accepted: list[str]) -> str: ...


async def send(host: Host, program: Recipient, message: Message) -> Outcome:
    accepted: list[str] = []
    try:
        run_id = await program.accept(host.db, message, accepted)
        return await runner.advance(host, message.thread_id, run_id)
    except asyncio.CancelledError:
        if accepted:
            await _cancel(host, message.thread_id, accepted[0])
        raise


async def resume(host: Host, thread_id: str, decisions: Decisions) -> Outcome:
    """Record the decisions, if any, and finish everything that is open on the thread."""
    try:
        if decisions.by_id():
            run = await uninterrupted(_oldest_open, host, thread_id)
            if run.is_active:  # It crashed, so what it waits on is not recorded yet.
                await runner.advance(host, thread_id, run.id)
            await uninterrupted(lambda: host.resolve(run).decide(host.db, thread_id, decisions))
        return await runner.advance(host, thread_id)
    except asyncio.CancelledError:
        run = await uninterrupted(_oldest_open, host, thread_id)
        await _cancel(host, thread_id, run.id)
        raise


async def events(
    work: Callable[[Listener], Coroutine[Any, Any, Outcome]],
) -> AsyncGenerator[Event, None]:
    """Yield the events of `work`, and last its outcome. Closing this early cancels it."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    task = asyncio.create_task(work(queue.put_nowait))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while event := await queue.get():
            yield event
        yield RunEnded(outcome=task.result())
    finally:
        task.cancel()
        await asyncio.wait([task])


def pulled(stream: AsyncGenerator[Event, None]) -> Generator[Event, None, None]:
    async def following() -> Event | None:
        return await anext(stream, None)

    try:
        while event := blocking(following()):
            yield event
    finally:
        if not sys.is_finalizing():  # By then the loop's thread is gone.
            blocking(stream.aclose())


async def _cancel(host: Host, thread_id: str, run_id: str) -> None:
    """The caller gets its cancellation back, so only the listener can have the outcome."""
    with suppress(StoreError):
        outcome = await runner.cancel(host.db, thread_id, run_id)
        if host.listener:
            host.listener(RunEnded(outcome=outcome))


def _oldest_open(host: Host, thread_id: str) -> RunRecord:
    with host.db.read() as connection:
        found = threads.open_runs(connection, thread_id, limit=1)
        return found[0] if found else threads.last_run(connection, thread_id)
