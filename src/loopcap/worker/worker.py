"""A worker: Temporal tells it which threads to advance, and the leases decide whether it may."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker as Poller

from loopcap.errors import LoopcapError, NotFoundError, StoreError
from loopcap.extras import version
from loopcap.graphs.program import Program
from loopcap.runtime import runner
from loopcap.runtime.quarantine import Quarantine, QuarantinedError
from loopcap.runtime.run import DrainedError
from loopcap.store import backlog
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.worker.client import queue_of, unusable
from loopcap.worker.workflow import ADVANCE, HEARTBEAT_TIMEOUT, ThreadWorkflow

SWEEP_SECONDS = 1.0
LATE_SECONDS = 2.5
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
        # The sweep counts these apart, so that late runs never keep out a dead worker's.
        self._rescued: set[str] = set()
        self._adopted: set[str] = set()
        self._due_since: dict[str, float] = {}
        self._stopping = asyncio.Event()
        self._quarantine = Quarantine(db)
        self._host = runner.Host(db, self._resolve, draining=self._stopping.is_set, waits=False)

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
        chores = [asyncio.create_task(self._sweep()), asyncio.create_task(self._stopping.wait())]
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
            if task in polling and (error := task.exception()):
                raise unusable(client.service_client.config.target_host, error.__cause__ or error)
            task.result()

    def _poller(self, client: Client, queue: str) -> Poller:
        return Poller(
            client,
            task_queue=queue,
            workflows=[ThreadWorkflow],
            activities=[self._activity],
            build_id=version(),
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
            async with self._quarantine.admit(thread_id):
                await runner.advance(self._host, thread_id)
        except _OtherAgentError:
            pass  # That agent's workers will find it.
        except NotFoundError:
            _log.warning("There is no thread %s here. Does the server use this --db?", thread_id)
        except (DrainedError, QuarantinedError, runner.HeldError):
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

    async def _sweep(self) -> None:
        """Take from the database what Temporal never heard of, or would bring too late.

        Its retry of a dead worker's run waits behind the backlog, and it goes on handing tasks
        to a frozen one.
        """
        names = [program.name for program in self._programs.values()]
        while True:
            try:
                due = await asyncio.to_thread(backlog.due_runs, self._db, names)
            except StoreError as error:
                _log.warning("%s", error)
            else:
                self._take([run for run in due if queue_of(run.spec) in self._programs])
            await asyncio.sleep(SWEEP_SECONDS)

    def _take(self, due: list[backlog.Due]) -> None:
        now = time.monotonic()
        self._due_since = {run.thread_id: self._due_since.get(run.thread_id, now) for run in due}
        for thread_id, is_abandoned, _ in due:
            if thread_id in self._rescued or thread_id in self._adopted:
                continue
            if is_abandoned:
                if len(self._rescued) < self._concurrency:
                    self._start_among(self._rescued, thread_id)
            # Even a busy worker adopts one, or a run that Temporal lost might wait for ever.
            elif now - self._due_since[thread_id] > LATE_SECONDS and (
                len(self._advancing) < self._concurrency or not self._adopted
            ):
                self._start_among(self._adopted, thread_id)

    def _start_among(self, group: set[str], thread_id: str) -> None:
        group.add(thread_id)
        self._start(thread_id).add_done_callback(lambda _: group.discard(thread_id))


async def _wait(tasks: Iterable[asyncio.Task[object]], seconds: float) -> None:
    if tasks := list(tasks):
        await asyncio.wait(tasks, timeout=seconds)
