"""Real `loopcap worker` processes on one database, and the part of a server that feeds them."""

import asyncio
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from loopcap import catalog
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.inbox import Message
from loopcap.store.records import Spec
from loopcap.store.schema import runs
from loopcap.worker.dispatcher import TemporalDispatcher

AGENT = f"{Path(__file__).with_name('refunds.py')}:agent"


class Cluster:
    """Use it with `async with`. A coroutine here never blocks the others on the database."""

    def __init__(self, url, address, folder, *, model_seconds=0.0, action_seconds=0.0):
        self.db, self.folder = Database.open(url), Path(folder)
        self.program = catalog.build(Spec(name="", source=AGENT), self.db)
        self.dispatcher = TemporalDispatcher(self.db, address)
        self.flags = ["--temporal", address, "--db", url]
        self.workers = []
        (self.folder / "ledger").touch()
        self.env = {
            "LEDGER": str(self.folder / "ledger"),
            "MODEL_SECONDS": str(model_seconds),
            "ACTION_SECONDS": str(action_seconds),
        }

    async def __aenter__(self):
        await self.dispatcher.start()
        return self

    async def __aexit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        await self.dispatcher.stop()

    def spawn(self, *arguments):
        """Start a `loopcap` command on the cluster. It ends with the cluster, as a worker does."""
        command = [sys.executable, "-m", "loopcap", *arguments, *self.flags]
        log = self.folder / f"{len(self.workers)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                command, env=os.environ | self.env, cwd=self.folder, stdout=out, stderr=out
            )
        process.log = log
        self.workers.append(process)
        return process

    async def add_worker(self, *arguments):
        worker = self.spawn("worker", *(arguments or [AGENT]))
        await until(lambda: "Working on" in worker.log.read_text() or worker.poll() is not None)
        if worker.poll() is not None:
            raise RuntimeError(f"The worker did not start:\n{worker.log.read_text()}")
        return worker

    async def send(self, thread_id, text):
        """The text is also the idempotency key, so a message can be sent again after an outage."""
        run_id = await self.program.accept(self.db, Message(thread_id, text, key=text))
        await self.dispatcher.dispatch(thread_id)
        return run_id

    async def decide(self, thread_id, **decisions):
        await asyncio.to_thread(self.program.decide, self.db, thread_id, Decisions(**decisions))
        await self.dispatcher.dispatch(thread_id)

    def rows(self, query):
        with self.db.read() as connection:
            return connection.execute(query).all()

    def statuses(self):
        counts = sa.select(runs.c.status, sa.func.count()).group_by(runs.c.status)
        return Counter(dict(self.rows(counts)))

    def actions(self):
        """How often each action has taken effect, by "TOOL ORDER"."""
        return Counter((self.folder / "ledger").read_text().splitlines())


async def until(look, seconds=60):
    """Return the first true result of a blocking function."""
    give_up = time.monotonic() + seconds
    while not (found := await asyncio.to_thread(look)):
        if time.monotonic() > give_up:
            raise TimeoutError(f"{look.__qualname__} was still false after {seconds} seconds")
        await asyncio.sleep(0.1)
    return found
