import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from loopcap import Agent, tool
from loopcap.errors import StoreError
from loopcap.store import inbox, leases, migrations
from loopcap.store import postgres as store_postgres
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import threads
from loopcap.testing import ScriptedModel, call

OPEN_ON_CUE = """
import sys, alembic.command, loopcap.store.postgres
from loopcap.store.database import Database
print(flush=True)
input()
Database.open(sys.argv[1])
"""


@pytest.fixture
def store(postgres_url):
    store = Database.open(postgres_url)
    inbox.submit(store, inbox.Message("t", "Hi"), Spec(name="agent"))
    return store


def setting(connection, name):
    return connection.exec_driver_sql(f"SHOW {name}").scalar()


@pytest.mark.slow
def test_processes_can_start_at_once_on_an_empty_database(either_db):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", OPEN_ON_CUE, either_db]
    starters = [subprocess.Popen(command, bufsize=0, **pipes) for _ in range(4)]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        starter.stdin.write(b"\n")
    assert [(s.communicate()[1], s.returncode) for s in starters] == [(b"", 0)] * 4
    with Database.open(either_db).read() as connection:
        assert migrations.is_current(connection, "")


def test_an_actions_result_outlasts_a_restart(postgres, postgres_url):
    comeback = threading.Timer(0.5, postgres.start)

    @tool
    def refund() -> str:
        """Refund."""
        postgres.stop()
        comeback.start()
        return "refunded"

    outcome = Agent([refund], model=ScriptedModel(call("refund"), "Done."), db=postgres_url).run(
        "Go"
    )
    comeback.join()
    assert (outcome.status, [found.result for found in outcome.evidence]) == (
        "answered",
        ["refunded"],
    )


def test_a_long_outage_is_reported(postgres, store, monkeypatch):
    monkeypatch.setattr(store_postgres, "OUTAGE_SECONDS", 0.3)
    postgres.stop()
    try:
        for transaction in (store.read, store.write):
            with pytest.raises(StoreError, match="Check that it is running"), transaction():
                pass
    finally:
        postgres.start()
    with store.read() as connection:
        assert connection.scalar(sa.select(threads.c.id)) == "t"


def test_a_commit_that_the_server_lost_is_an_error(postgres, store):
    with pytest.raises(StoreError), store.write() as connection:
        connection.execute(threads.update().values(owner="ada"))
        postgres.restart()
    with store.read() as connection:
        assert connection.scalar(sa.select(threads.c.owner)) is None


def test_a_failed_write_leaves_nothing(store):
    with pytest.raises(KeyError), store.write() as connection:
        connection.execute(threads.update().values(owner="ada"))
        raise KeyError
    with store.read() as connection:
        assert connection.scalar(sa.select(threads.c.owner)) is None


def test_a_read_sees_one_moment(store):
    with store.read() as connection:
        before = connection.scalar(sa.select(threads.c.run_count))
        inbox.submit(store, inbox.Message("t", "Again"), Spec(name="agent"))
        assert connection.scalar(sa.select(threads.c.run_count)) == before


def test_a_process_frozen_between_rows_loses_its_locks(store):
    """The freeze comes in the middle of an executemany, which psycopg would pipeline."""
    taken = []

    class Freezing(str):
        def isascii(self):  # Called as the value is sent.
            taker.start()
            taker.join(leases.LEASE_SECONDS)
            taken.append(not taker.is_alive())
            return True

    taker = threading.Thread(target=inbox.ask_cancel, args=(store, "t"))
    owners = [{"who": "ada"}, {"who": Freezing("bob")}]
    with pytest.raises(StoreError), store.write() as connection:
        connection.execute(threads.update().values(owner=sa.bindparam("who")), owners)
    assert taken == [True]


def test_the_servers_defaults_cannot_weaken_a_write(postgres_url):
    lax = "-c synchronous_commit=off -c default_transaction_isolation=serializable"
    store = Database.open(f"{postgres_url}?options={lax}")
    with store.read() as connection:
        assert setting(connection, "synchronous_commit") == "off"
    with store.write() as connection:
        assert setting(connection, "synchronous_commit") == "on"
        assert setting(connection, "transaction_isolation") == "read committed"
        assert setting(connection, "idle_in_transaction_session_timeout") == "4s"
    with store.write(bulk=True) as connection:
        assert setting(connection, "idle_in_transaction_session_timeout") == "0"


def test_a_stricter_commit_is_kept(postgres_url):
    store = Database.open(f"{postgres_url}?options=-c synchronous_commit=remote_apply")
    with store.write() as connection:
        assert setting(connection, "synchronous_commit") == "remote_apply"


def test_a_connection_keeps_nothing_that_a_pooler_would_mix_up(store):
    for _ in range(10):
        with store.write() as connection:
            connection.execute(threads.update().values(owner="ada"))
    with store.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM pg_prepared_statements").all() == []
        assert setting(connection, "idle_in_transaction_session_timeout") == "0"


def test_a_waiting_run_goes_on_from_a_restored_backup(postgres, postgres_url, tmp_path):
    @tool(approval=True)
    def refund() -> str:
        """Refund."""
        return "refunded"

    model = ScriptedModel(call("refund"), "Done.")
    copy, dump = postgres.create_database(), tmp_path / "dump"
    waiting = Agent([refund], model=model, db=postgres_url).run("Go", thread_id="t")
    subprocess.run([postgres.programs / "pg_dump", "-Fc", "-f", dump, postgres_url], check=True)
    subprocess.run([postgres.programs / "pg_restore", "-d", copy, dump], check=True)
    restored = Agent([refund], model=model, db=copy)
    assert restored.resume("t", approve=waiting.pending[0].id).answer == "Done."


def test_leases_go_by_the_databases_clock(store, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    lease = leases.acquire(store, "t")
    with store.read() as connection:
        assert connection.scalar(sa.select(threads.c.lease_until)) < now + 600
    assert leases.acquire(store, "t") is None
    lease.release()


def test_any_text_can_be_stored_and_looked_for(store):
    text = "a\x00b \ud800 💸 %s %(x)s \\"

    @tool(read_only=True)
    def echo(said: str) -> str:
        """Echo."""
        return text

    model = ScriptedModel(call("echo", said="a\x00b"), call("no\x00such"), "a\x00b")
    outcome = Agent([echo], model=model, db=store).run(text, context={"note": text})
    assert (outcome.status, outcome.input) == ("answered", "a\ufffdb \ufffd 💸 %s %(x)s \\")
    with store.read() as connection:
        assert connection.execute(threads.select().filter_by(owner=text)).all() == []


@pytest.mark.anyio
async def test_more_runs_than_connections_share_the_pool(store):
    count = 4 * store_postgres.CONNECTIONS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(count))
    agent = Agent(model=ScriptedModel(*["Hello."] * count), db=store)
    outcomes = await asyncio.gather(*(agent.arun("Hi") for _ in range(count)))
    assert {outcome.status for outcome in outcomes} == {"answered"}


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_all_text_is_refused(postgres, encoding):
    options = f"TEMPLATE template0 LOCALE_PROVIDER libc ENCODING '{encoding}'"
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        Database.open(postgres.create_database(options))


def test_a_missing_database_is_explained_without_the_password(postgres):
    with pytest.raises(StoreError, match="createdb") as refusal:
        Database.open(postgres.url("nowhere").replace("@", ":hunter2@"))
    assert "hunter2" not in str(refusal.value)
