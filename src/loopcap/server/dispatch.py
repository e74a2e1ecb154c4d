"""How a run gets advanced once its message is stored."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from loopcap.errors import LoopcapError
from loopcap.events import Listener
from loopcap.runtime.quarantine import Quarantine, QuarantinedError
from loopcap.runtime.run import DrainedError
from loopcap.runtime.runner import Host, advance
from loopcap.server.roster import Roster
from loopcap.store import threads
from loopcap.store.backlog import due_threads
from loopcap.store.database import Database

GRACE_SECONDS = 8.0  # `docker stop` kills after 10
SWEEP_SECONDS = 2.0
_log = logging.getLogger("loopcap.server")


class Dispatcher(Protocol):
    async def start(self) -> None:
        """Called once, on the server's event loop. A LoopcapError stops the server's start."""

    async def dispatch(self, thread_id: str) -> None:
        """See to it that `advance` is called on the thread after this moment. Return at once.

        A thread may be dispatched any number of times. If this raises, the message is still
        stored, so whoever advances runs must also sweep the database for those that are due.
        """

    async def stop(self) -> None:
        """Take no more work, and leave unfinished runs for the next process."""


class InProcess:
    """Advances each thread in a task of the server's own event loop."""

    def __init__(self, db: Database, roster: Roster, listener: Callable[[], Listener]) -> None:
        self._db, self._roster, self._listener = db, roster, listener
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()
        self._draining = False
        self._quarantine = Quarantine(db)

    async def start(self) -> None:
        self._sweeper = asyncio.create_task(self._sweep())

    async def dispatch(self, thread_id: str) -> None:
        if not self._draining:
            self._asked.add(thread_id)
            if thread_id not in self._tasks:
                self._tasks[thread_id] = asyncio.create_task(self._advance(thread_id))

    async def stop(self) -> None:
        """An action that is cut off needs a person, so steps in flight get time to finish."""
        self._draining = True
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _advance(self, thread_id: str) -> None:
        host = Host(
            self._db,
            self._roster.resolve,
            self._listener(),
            wants_deltas=True,
            draining=lambda: self._draining,
        )
        try:
            # A message may come between the last look at the thread and the end of `advance`.
            while thread_id in self._asked:
                self._asked.remove(thread_id)
                async with self._quarantine.admit(thread_id):
                    await advance(host, thread_id)
        except (DrainedError, QuarantinedError):
            pass
        except LoopcapError as error:
            _log.warning("Thread %s is delayed: %s", thread_id, error)
        except Exception:
            _log.exception("Thread %s is delayed", thread_id)
        finally:
            self._asked.discard(thread_id)
            del self._tasks[thread_id]

    async def _sweep(self) -> None:
        """Take up the runs that nobody advances: after a restart, or another's crash."""
        # After the first look a thread must be due twice, or this could take a run from the
        # command line in the moment between its message and its lease.
        before: set[str] | None = None
        while not self._draining:
            try:
                due = await asyncio.to_thread(self._due)
                for thread_id in due:
                    if before is None or thread_id in before:
                        await self.dispatch(thread_id)
                before = set(due)
            except LoopcapError as error:
                _log.warning("%s", error)
            await asyncio.sleep(SWEEP_SECONDS)

    def _due(self) -> list[str]:
        due = due_threads(self._db, self._roster.names)
        with self._db.read() as connection:
            queues = {thread_id: threads.open_runs(connection, thread_id) for thread_id in due}
        return [name for name, queue in queues.items() if all(map(self._roster.serves, queue))]
