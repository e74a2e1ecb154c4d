"""Running for a caller who waits. Unlike a server's run, this one is cancelled with its caller."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopcap.blocking import uninterrupted
from loopcap.errors import StoreError
from loopcap.events import RunEnded
from loopcap.outcome import Outcome
from loopcap.program import Program
from loopcap.runtime import runner
from loopcap.runtime.runner import Host
from loopcap.store import threads
from loopcap.store.inbox import Decisions
from loopcap.store.records import RunRecord


async def send(
    host: Host, program: Program, thread_id: str, text: str, context: Mapping[str, Any] | None
) -> Outcome:
    accepted: list[str] = []
    try:
        await uninterrupted(
            lambda: accepted.append(program.submit(host.db, thread_id, text, context))
        )
        return await runner.advance(host, thread_id, accepted[0])
    except asyncio.CancelledError:
        if accepted:
            await _cancel(host, thread_id, accepted[0])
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
