"""The server's side: telling the workers that a thread has work."""

import asyncio
import logging

from temporalio.client import Client
from temporalio.service import RPCError

from loopcap.errors import StoreError
from loopcap.store import threads
from loopcap.store.database import Database
from loopcap.worker.client import connect, queue_of, wake

_log = logging.getLogger("loopcap.worker")


class TemporalDispatcher:
    """A request never waits for Temporal. What is not sent, the workers find in the database."""

    _client: Client

    def __init__(self, db: Database, address: str) -> None:
        self._db, self._address = db, address
        self._sending: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._client = await connect(self._address)

    async def dispatch(self, thread_id: str) -> None:
        task = asyncio.create_task(self._send(thread_id))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    async def stop(self) -> None:
        await asyncio.gather(*self._sending)

    async def _send(self, thread_id: str) -> None:
        try:
            for queue in await asyncio.to_thread(self._queues, thread_id):
                await wake(self._client, queue, thread_id)
        except (RPCError, StoreError) as error:
            _log.warning("Thread %s waits for a worker to find it: %s", thread_id, error)

    def _queues(self, thread_id: str) -> set[str]:
        with self._db.read() as connection:
            return {queue_of(run.spec) for run in threads.open_runs(connection, thread_id)}
