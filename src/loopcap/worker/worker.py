"""A worker: Temporal tells it which threads to advance, and the leases decide whether it may."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import Worker as Poller

from loopcap import runtime
from loopcap.errors import LoopcapError, NotFoundError, StoreError
from loopcap.program import Program
from loopcap.run import DrainedError
from loopcap.store import backlog
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.worker.client import queue_of, start_workflow
from loopcap.worker.workflow import ADVANCE, HEARTBEAT_TIMEOUT, ThreadWorkflow

SWEEP_SECONDS = 1.0
_HEARTBEAT = HEARTBEAT_TIMEOUT / 4
_GOODBYE_SECONDS = 3.0
_log = logging.getLogger("loopcap.worker")


class _OtherAgentError(Exception):
    """The thread's next run belongs to an agent that this worker was not started with."""


class Worker:
    def __init__(self, db: Database, programs: Iterable[Program], concurrency: int) -> None:
        self._db, self._concurrency = db, concurrency
        self._programs = {queue_of(program.spec): program for program in programs}
        self._advancing: set[asyncio.Task[bool]] = set()
        self._stopping = asyncio.Event()
        self._host = runtime.Host(db, self._resolve, draining=self._stopping.is_set, waits=False)

    def stop(self) -> None:
        """Start no more steps. Called again, it cuts off the steps in flight."""
        if self._stopping.is_set():
            for task in self._advancing:
                task.cancel()
        self._stopping.set()

    async def run(self, client: Client, grace_seconds: float) -> None:
        """Work until `stop`, then give the steps in flight that long to finish."""
        pollers = [self._poller(client, queue) for queue in self._programs]
        polling = [asyncio.create_task(poller.run()) for poller in pollers]
        jobs = (self._rescue(), self._redispatch(client), self._stopping.wait())
        chores = [asyncio.create_task(job) for job in jobs]
        ended, _ = await asyncio.wait([*polling, *chores], return_when=asyncio.FIRST_COMPLETED)
        self._stopping.set()
        goodbyes = [asyncio.create_task(poller.shutdown()) for poller in pollers]
        for chore in chores:
            chore.cancel()
        await _wait(self._advancing, grace_seconds)
        self.stop()
        await _wait(self._advancing, _GOODBYE_SECONDS)
        await _wait(goodbyes, _GOODBYE_SECONDS)  # Temporal may be down.
        for task in ended:
            task.result()

    def _poller(self, client: Client, queue: str) -> Poller:
        return Poller(
            client,
            task_queue=queue,
            workflows=[ThreadWorkflow],
            activities=[self._activity],
            build_id=version("loopcap"),
            max_concurrent_activities=self._concurrency,
            max_heartbeat_throttle_interval=_HEARTBEAT,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )

    @activity.defn(name=ADVANCE)
    async def _activity(self, thread_id: str) -> None:
        work = self._start(thread_id)
        while not work.done():
            # Temporal cancels an attempt whose heartbeats it has missed, as in its own restart.
            # The lease may well be ours still, and an action that is cut off needs a person.
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work], timeout=_HEARTBEAT.total_seconds())
                if not work.done():
                    activity.heartbeat()
        if work.cancelled() or not work.result():
            # Temporal keeps an error's text, so the cause goes only to our own log.
            raise ApplicationError("Try again.", category=ApplicationErrorCategory.BENIGN)

    def _start(self, thread_id: str) -> asyncio.Task[bool]:
        task = asyncio.create_task(self._advance(thread_id))
        self._advancing.add(task)
        task.add_done_callback(self._advancing.discard)
        return task

    async def _advance(self, thread_id: str) -> bool:
        """Return whether nothing is left to do on the thread."""
        try:
            await runtime.advance(self._host, thread_id)
        except _OtherAgentError:
            pass  # That agent's workers will find it.
        except NotFoundError:
            _log.warning("There is no thread %s here. Does the server use this --db?", thread_id)
        except (DrainedError, runtime.HeldError):
            return False
        except Exception as error:
            is_bug = not isinstance(error, LoopcapError)
            _log.warning("Thread %s is delayed: %s", thread_id, error, exc_info=is_bug)
            return False
        return True

    def _resolve(self, run: RunRecord) -> Program:
        if (program := self._programs.get(queue_of(run.spec))) is None:
            raise _OtherAgentError
        return program

    async def _rescue(self) -> None:
        """Take up abandoned runs here, as soon as their leases end.

        Temporal's own retry would wait behind the backlog, or go to the same frozen worker.
        """
        rescues: dict[str, asyncio.Task[bool]] = {}
        async for abandoned in self._sweeps(abandoned=True):
            rescues = {thread_id: task for thread_id, task in rescues.items() if not task.done()}
            for thread_id in abandoned:
                if thread_id not in rescues and len(rescues) < self._concurrency:
                    rescues[thread_id] = self._start(thread_id)

    async def _redispatch(self, client: Client) -> None:
        """Send Temporal the runs that a server accepted and could not hand over."""
        before: dict[str, str] = {}
        async for queued in self._sweeps(abandoned=False):
            # A run that is seen for the first time is most likely on its way here, and a backlog
            # is in Temporal already. So a busy worker makes sure only of the oldest.
            room = max(1, self._concurrency - len(self._advancing))
            try:
                for thread_id in [thread_id for thread_id in queued if thread_id in before][:room]:
                    await start_workflow(client, queued[thread_id], thread_id, wake=False)
            except RPCError as error:
                _log.warning("Runs are waiting for Temporal: %s", error)
            before = queued

    async def _sweeps(self, *, abandoned: bool) -> AsyncIterator[dict[str, str]]:
        """Each second, the threads that need one of this worker's agents, with their queues."""

        def look() -> dict[str, str]:
            names = [program.name for program in self._programs.values()]
            due = backlog.due_runs(self._db, names, abandoned=abandoned)
            routed = ((thread_id, queue_of(spec)) for thread_id, spec in due)
            return {thread_id: queue for thread_id, queue in routed if queue in self._programs}

        while True:
            try:
                yield await asyncio.to_thread(look)
            except StoreError as error:
                _log.warning("%s", error)
            await asyncio.sleep(SWEEP_SECONDS)


async def _wait(tasks: Iterable[asyncio.Task[object]], seconds: float) -> None:
    if tasks := list(tasks):
        await asyncio.wait(tasks, timeout=seconds)
