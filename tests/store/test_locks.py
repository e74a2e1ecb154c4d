"""Someone else's open transaction holds a row, a table or the file."""

import asyncio
import sqlite3
import time
from contextlib import closing

import psycopg
import pytest

from loopcap import Agent, blocking, tool
from loopcap.errors import StoreError
from loopcap.store import inbox, leases
from loopcap.store.database import Database
from loopcap.store.postgres import CONNECTIONS
from loopcap.store.records import Spec
from loopcap.testing import ScriptedModel, call
from tests.server.harness import eventually

pytestmark = pytest.mark.anyio
LOCKS = {
    "file": "BEGIN IMMEDIATE",
    "row": "SELECT 1 FROM threads WHERE id = 't' FOR UPDATE",
    "table": "LOCK TABLE calls IN SHARE MODE",
    "reads too": "LOCK TABLE threads, runs",
}


class Admin:
    def __init__(self, store, connection, statement):
        self.store, self.connection, self.statement = store, connection, statement
        self.locked = asyncio.Event()

    def lock(self):
        self.connection.execute(self.statement)
        self.locked.set()

    def unlock(self):
        self.connection.rollback()

    async def run_into_the_lock(self):
        """Start a run whose action's result finds the lock."""

        @tool
        async def refund() -> str:
            """Refund."""
            self.lock()
            return "refunded"

        agent = Agent([refund], model=ScriptedModel(call("refund"), "Done."), db=self.store)
        running = asyncio.create_task(agent.arun("Go", thread_id="t"))
        await self.locked.wait()
        return running


@pytest.fixture(params=LOCKS)
def admin(request, tmp_path):
    is_file = request.param == "file"
    where = tmp_path / "loopcap.db" if is_file else request.getfixturevalue("postgres_url")
    store = Database.open(where)
    with closing((sqlite3 if is_file else psycopg).connect(where)) as connection:
        yield Admin(store, connection, LOCKS[request.param])


on_a_row = pytest.mark.parametrize("admin", ["row"], indirect=True)


def submit(store, thread_id):
    return inbox.submit(store, inbox.Message(thread_id, "Hi"), Spec(name="agent"))


async def test_an_actions_result_outlasts_a_short_lock(admin):
    running = await admin.run_into_the_lock()
    await asyncio.sleep(0.4)
    assert not running.done()
    admin.unlock()
    outcome = await running
    assert (outcome.answer, [found.result for found in outcome.evidence]) == ("Done.", ["refunded"])


async def test_a_long_lock_is_reported(admin):
    admin.store.lock_seconds = 0.2
    with pytest.raises(StoreError, match="lock"):
        await asyncio.wait_for(await admin.run_into_the_lock(), 20)


async def test_a_run_that_waits_for_a_lock_can_be_cancelled(admin, monkeypatch):
    monkeypatch.setattr(blocking, "_CANCELLING_SECONDS", 0.1)
    running = await admin.run_into_the_lock()
    await asyncio.sleep(0.2)
    running.cancel()
    await asyncio.wait([running], timeout=10)
    assert running.cancelled()


@on_a_row
async def test_more_waiters_than_connections_leave_other_threads_alone(admin):
    submit(admin.store, "t")
    admin.lock()
    waiters = asyncio.gather(
        *(blocking.uninterrupted(submit, admin.store, "t") for _ in range(2 * CONNECTIONS))
    )
    other = Agent(model=ScriptedModel("Hello."), db=admin.store).arun("Hi")
    assert (await asyncio.wait_for(other, 10)).answer == "Hello."
    admin.unlock()
    assert len(set(await waiters)) == 2 * CONNECTIONS


@on_a_row
async def test_a_function_that_has_committed_is_not_called_again(admin):
    submit(admin.store, "t")
    admin.lock()
    asyncio.get_running_loop().call_later(0.3, admin.unlock)
    first = []
    await blocking.uninterrupted(
        lambda: (first.append(submit(admin.store, "other")), submit(admin.store, "t"))
    )
    assert len(first) == 1


@on_a_row
def test_a_locked_row_costs_nobody_a_lease(admin, short_leases):
    for thread_id in ("t", "u"):
        submit(admin.store, thread_id)
    locked, other = leases.acquire(admin.store, "t"), leases.acquire(admin.store, "u")
    admin.lock()
    give_up = time.monotonic() + leases.LEASE_SECONDS + 0.1
    while time.monotonic() < give_up:
        assert leases.acquire(admin.store, "t") is leases.acquire(admin.store, "u") is None
        time.sleep(0.05)
    assert other.renewed_at > locked.renewed_at + leases.LEASE_SECONDS / 4
    admin.unlock()
    assert leases.acquire(admin.store, "t") is None
    locked.release()
    other.release()


@on_a_row
async def test_a_release_that_meets_a_lock_is_finished_later(admin):
    submit(admin.store, "t")
    lease = leases.acquire(admin.store, "t")
    admin.lock()
    await blocking.uninterrupted(lease.release)
    admin.unlock()
    eventually(lambda: leases.acquire(admin.store, "t"), leases.LEASE_SECONDS / 2).release()


@on_a_row
def test_a_row_that_stays_locked_ends_the_wait_for_its_lease(admin):
    submit(admin.store, "t")
    admin.store.lock_seconds = 0.1
    admin.lock()
    with pytest.raises(StoreError, match="Thread t is locked"):
        eventually(lambda: leases.acquire(admin.store, "t"), 5)
