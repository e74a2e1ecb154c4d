import multiprocessing
import os
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
import sqlalchemy as sa

from loopcap.errors import StoreError
from loopcap.store import inbox, leases
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import threads

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

DAEMON = """
import os, subprocess, sys, time
from loopcap.store import inbox
from loopcap.store.database import Database
from loopcap.store.records import Spec

db, parent = Database.open(sys.argv[1]), os.getpid()
inbox.submit(db, inbox.Message("parent", "Hi"), Spec(name="agent"))
if os.fork():
    os._exit(0)
while os.getppid() == parent:
    time.sleep(0.01)
inbox.submit(db, inbox.Message("before", "Hi"), Spec(name="agent"))
look = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('select * from runs')"
subprocess.run([sys.executable, "-c", look + ".fetchall(); c.close()", sys.argv[1]], check=True)
inbox.submit(db, inbox.Message("after", "Hi"), Spec(name="agent"))
os._exit(0)
"""


def submit(store, thread_id):
    inbox.submit(store, inbox.Message(thread_id, "Hi"), Spec(name="agent"))


def column(store, name):
    with store.read() as connection:
        return dict(connection.execute(sa.select(threads.c.id, threads.c[name])).all())


def forked(function, *args):
    child = multiprocessing.get_context("fork").Process(target=function, args=args, daemon=True)
    child.start()
    return child


def succeeds(child):
    child.join(30)
    return child.exitcode == 0


def test_a_daemons_commits_outlast_another_process_closing_the_file(tmp_path):
    path = tmp_path / "loopcap.db"
    done = subprocess.run([sys.executable, "-c", DAEMON, path], capture_output=True, text=True)
    assert done.stderr == ""
    stored = sqlite3.connect(path).execute("SELECT id FROM threads ORDER BY id").fetchall()
    assert stored == [("after",), ("before",), ("parent",)]


def test_children_forked_amid_transactions_share_the_parents_database(either_db):
    store, stop = Database.open(either_db), threading.Event()

    def keep_writing():
        while not stop.wait(0.002):
            submit(store, "parent")

    (writer := threading.Thread(target=keep_writing)).start()
    children = [forked(lambda n=n: [submit(store, n) for _ in range(5)]) for n in "abc"]
    ended = [succeeds(child) for child in children]
    stop.set()
    writer.join()
    counts = column(store, "run_count")
    assert (ended, [counts[n] for n in "abc"]) == ([True] * 3, [5] * 3)


def test_a_child_forked_inside_a_transaction_refuses_sqlite(tmp_path):
    store = Database.open(tmp_path / "loopcap.db")

    def refuses():
        with pytest.raises(StoreError, match="forked"):
            submit(store, "child")

    with store.read():
        assert succeeds(forked(refuses))
    submit(store, "parent")


def test_a_child_renews_its_own_leases_and_not_its_parents(either_db, short_leases):
    store = Database.open(either_db)
    submit(store, "parent")
    submit(store, "child")
    lease = leases.acquire(store, "parent")

    def renews():
        leases.acquire(store, "child")
        assert {one.thread_id for one in leases._keeper(store, os.getpid()).leases} == {"child"}
        first = column(store, "lease_until")["child"]
        while column(store, "lease_until")["child"] == first:
            time.sleep(0.02)

    assert succeeds(forked(renews))
    lease.release()
