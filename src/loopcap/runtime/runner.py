"""`advance`: take a thread's lease, run what is due, and return an Outcome."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.messages import BaseMessage

from loopcap import tracing
from loopcap.blocking import Signal, uninterrupted
from loopcap.budget import Budget
from loopcap.errors import NotFoundError, StoreError
from loopcap.events import Listener, Notice, RunStarted
from loopcap.outcome import Ending, Outcome
from loopcap.runtime import endings
from loopcap.runtime.escalation import Escalate, escalated
from loopcap.runtime.run import DrainedError, Run, StopRun, running
from loopcap.store import erasure, inbox, leases, threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.journal import Journal
from loopcap.store.leases import Lease, LeaseLostError
from loopcap.store.records import RunRecord
from loopcap.text import error_text

MAX_TAKEOVERS = 5
_POLL_SECONDS = 0.1
_log = logging.getLogger("loopcap")
_log.addHandler(logging.NullHandler())


class HeldError(Exception):
    """A live process holds the thread, and this host does not wait."""


class Executable(Protocol):
    """What the runner needs of an agent."""

    escalate: Escalate | None

    def history_chars(self, budget: Budget) -> int: ...
    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending: ...
    async def ended(self, db: Database) -> None: ...
    def decide(self, db: Database, thread_id: str, given: Decisions) -> str: ...


@dataclass(frozen=True)
class Host:
    """The process that advances a thread: a script, the CLI, a server or a worker."""

    db: Database
    resolve: Callable[[RunRecord], Executable]  # gives the agent for a run; called in a thread
    listener: Listener | None = None
    wants_deltas: bool = False
    draining: Callable[[], bool] = lambda: False  # once true, DrainedError at the next safe point
    waits: bool = True  # for a thread that another process holds; if not, HeldError
    outputs: dict[str, Any] | None = None  # receives typed outputs as objects, by run id


async def advance(host: Host, thread_id: str, run_id: str | None = None) -> Outcome:
    """Finish the thread's open runs in order, up to `run_id` or all, or until one must wait.

    This is safe to call at any time, from any number of processes. Cancelling the task leaves
    the run as a crash would, for the next caller; to end a run, use `cancel`.
    """
    lease: Lease | None = None
    told = False
    try:
        while due := await uninterrupted(_due, host.db, thread_id, run_id):
            if host.draining():
                raise DrainedError
            if lease is None:
                lease = await _acquire(host.db, thread_id)
            if lease is None:
                if not host.waits:
                    raise HeldError
                if host.listener and not told:
                    host.listener(Notice(text="Waiting for the process that holds this thread."))
                told = True
                await asyncio.sleep(_POLL_SECONDS)
                continue
            try:
                await _take_up(host, lease, due)
            except LeaseLostError:
                lease = None  # From here on, only watch, unless the new holder dies too.
    finally:
        if lease:
            await uninterrupted(lease.release)
    return await uninterrupted(outcome, host.db, thread_id, run_id)


async def cancel(db: Database, thread_id: str, run_id: str | None = None) -> Outcome:
    """Cancel one run, or all that are open on a thread. Return only once they have stopped."""
    asked = await uninterrupted(inbox.ask_cancel, db, thread_id, run_id)
    while due := await uninterrupted(_uncancelled, db, asked):
        lease = await _acquire(db, thread_id)
        if lease is None:
            await asyncio.sleep(_POLL_SECONDS)
            continue
        try:
            with suppress(LeaseLostError):
                if run := await _open(lease, due):
                    await _cut_short(run, "cancelled")
        finally:
            await uninterrupted(lease.release)
    return await uninterrupted(outcome, db, thread_id, asked[0] if asked else run_id)


async def delete(db: Database, thread_id: str | None, owner: str | None) -> int:
    """Stop and erase one thread, or else everything of an owner's."""
    ids = [thread_id] if thread_id else await uninterrupted(erasure.owned_by, db, owner or "")
    for busy in await uninterrupted(erasure.with_work, db, ids):
        with suppress(NotFoundError):
            await cancel(db, busy)
    return await uninterrupted(erasure.erase, db, ids, None if thread_id else owner)


def outcome(db: Database, thread_id: str, run_id: str | None = None) -> Outcome:
    """A run's outcome, by default the last one's. One that is stuck behind another is waiting."""
    with db.read() as connection:
        record = (
            threads.run_record(connection, run_id)
            if run_id
            else threads.last_run(connection, thread_id)
        )
        first = threads.open_runs(connection, thread_id, 1) if record.status == "queued" else []
        found, *ahead = threads.outcomes(connection, [record, *first])
    if ahead and any(call.kind == "unknown" for call in ahead[0].pending):
        found.status, found.pending = "waiting", ahead[0].pending
        found.answer = f"Your message is saved, and waits behind an earlier run.\n{ahead[0].answer}"
    return found


def _due(db: Database, thread_id: str, run_id: str | None) -> RunRecord | None:
    """The oldest open run, if something can be done about it and it is not after `run_id`."""
    with db.read() as connection:
        if not (queue := threads.open_runs(connection, thread_id, 2)):
            return None
        first, *later = queue
        if run_id not in (None, first.id) and not threads.run_record(connection, run_id).is_open:
            return None
        if first.is_active or _must_cancel(first):
            return first
        if later and run_id != first.id:
            pending = threads.outcomes(connection, [first])[0].pending
            return None if any(call.kind == "unknown" for call in pending) else first
        return None


def _must_cancel(record: RunRecord) -> bool:
    return record.is_open and record.cancel_asked and record.status != "cancelled"


def _uncancelled(db: Database, run_ids: list[str]) -> RunRecord | None:
    with db.read() as connection:
        records = (threads.run_record(connection, run_id) for run_id in run_ids)
        return next(filter(_must_cancel, records), None)


async def _acquire(db: Database, thread_id: str) -> Lease | None:
    taken: list[Lease | None] = []
    try:
        await uninterrupted(lambda: taken.append(leases.acquire(db, thread_id)))
    except asyncio.CancelledError:
        for lease in filter(None, taken):  # Or it would be renewed for ever.
            await uninterrupted(lease.release)
        raise
    return taken[0]


async def _open(lease: Lease, record: RunRecord, history_chars: int = 0) -> Run | None:
    journal = await uninterrupted(Journal.open, lease, record, history_chars)
    return Run.resumed(journal) if journal else None


async def _take_up(host: Host, lease: Lease, record: RunRecord) -> None:
    """Move one run on: cancel it, supersede it, or run its graph."""
    runs_graph = record.is_active and not record.cancel_asked
    program = await asyncio.to_thread(host.resolve, record) if runs_graph else None
    chars = program.history_chars(Budget(**record.spec.budget)) if program else 0
    run = await _open(lease, record, chars)
    if run is None or run.journal is None:
        return
    run.listener, run.wants_deltas, run.draining = host.listener, host.wants_deltas, host.draining
    if program is None:
        await _cut_short(run, "cancelled" if record.cancel_asked else "superseded")
    elif run.journal.record.takeovers > MAX_TAKEOVERS:
        run.progress.detail = "Its process died again and again at the same step."
        await _cut_short(run, "crashes", program.escalate)
    elif await _supervise(lease, run, program, _execute(program, run, run.journal)):
        if host.outputs is not None and run.output is not None:
            host.outputs[run.id] = run.output
        await program.ended(host.db)


async def _supervise(
    lease: Lease, run: Run, program: Executable, graph: Coroutine[None, None, None]
) -> bool:
    """Run the graph as a task that the lease's keeper can interrupt. Return whether it ended."""
    loop, work = asyncio.get_running_loop(), asyncio.create_task(graph)
    lease.run_id, lease.interrupt = run.id, lambda: _cancel_once(loop, work)
    try:
        await work
        return True
    except asyncio.CancelledError:
        if run.progress.draft:
            with suppress(LeaseLostError):
                await run.commit()
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # The keeper saw a cancel or a lost lease. The next look at the store tells which.
    except (LeaseLostError, StoreError, DrainedError):
        raise
    except (Exception, Signal) as error:
        await _fail(lease, run, error, program.escalate)
    finally:
        lease.run_id = None
    return False


def _cancel_once(loop: asyncio.AbstractEventLoop, work: asyncio.Task[None]) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(lambda: work.cancelling() or work.cancel())


async def _execute(program: Executable, run: Run, journal: Journal) -> None:
    record, past = journal.record, journal.past
    run.emit(RunStarted(run_id=run.id, thread_id=run.thread_id))
    run.progress.draft = ""
    if past.forgotten:
        run.notice_once(f"The model does not see this thread's first {past.forgotten} exchanges.")
    messages = [*past.earlier, *past.scopes.get("", [])]
    attributes = {"agent.name": record.spec.name, "conversation.id": run.thread_id}
    with tracing.span("invoke_agent", record.spec.name, attributes) as span, running(run):
        try:
            if run.progress.stop and not run.ledger:  # A hook stopped the message itself.
                raise StopRun(run.progress.stop, run.progress.detail)
            ending = await program.execute(run, messages)
        except StopRun as stop:
            await endings.close_calls(run, list(run.ledger.values()), stop)
            ending = endings.stopped(run)
        finally:
            await run.flush()
        ending = await escalated(program.escalate, run, ending)
        await run.commit(ending=ending)
        tracing.add_ending(span, run.id, record.input, ending, run.usage)


async def _fail(lease: Lease, run: Run, error: BaseException, escalate: Escalate | None) -> None:
    """End a run that a bug in a hook or a model class broke, going by what was committed."""
    _log.error("Run %s failed", run.id, exc_info=error)
    record = await uninterrupted(record_of, lease.db, run.id)
    if record.is_active and (saved := await _open(lease, record)):
        saved.shared.taped = run.shared.taped  # A replay needs the reply that led to the bug.
        saved.progress.detail = error_text(error)
        await _cut_short(saved, "error", escalate)
    if isinstance(error, AssertionError):
        raise error


def record_of(db: Database, run_id: str) -> RunRecord:
    with db.read() as connection:
        return threads.run_record(connection, run_id)


async def _cut_short(run: Run, reason: str, escalate: Escalate | None = None) -> None:
    """End a run without its graph. An action that was in flight is left for a person."""
    for progress in run.progress.with_children():
        progress.stop = reason
    changed = endings.close_open(run, list(run.ledger.values()))
    ending = await escalated(escalate, run, endings.stopped(run))
    await run.commit(calls=changed, ending=ending)
