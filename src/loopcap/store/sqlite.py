"""SQLite, set up for several processes, for forks and for power cuts."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa

from loopcap.errors import StoreError

_TRY_SECONDS = 0.1  # SQLite's own wait for a lock is deaf to Ctrl-C, so it is kept short.
_FORK_SECONDS = 10.0


class Sqlite:
    lock_seconds = 60.0

    def __init__(self, url: sa.URL, **options: Any) -> None:
        path = Path(str(url.database))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(
                f"Cannot create {path}: {error.strerror}. Choose another --db."
            ) from error
        settings = {"timeout": _TRY_SECONDS, "isolation_level": None, "check_same_thread": False}
        self.engine = sa.create_engine(url, connect_args=settings, max_overflow=-1, **options)
        sa.event.listen(self.engine, "connect", _configure)
        _forks.engines.add(self.engine)
        # Threads queue here, because SQLite's own busy handler polls and is not fair.
        self._writer = threading.RLock()

    @contextmanager
    def begin(self, kind: str, lock_seconds: float) -> Iterator[sa.Connection]:
        """Lend a connection in a transaction, waiting that long for the file's lock."""
        give_up = time.monotonic() + lock_seconds
        while True:
            with ExitStack() as held:
                try:
                    connection = self._begin(kind, held)
                except (sa.exc.OperationalError, sqlite3.OperationalError) as error:
                    if not self.is_lock(error) or time.monotonic() > give_up:
                        raise
                else:
                    yield connection
                    return
            time.sleep(0.005)

    def is_lock(self, error: object) -> bool:
        return "is locked" in str(error)

    def _begin(self, kind: str, held: ExitStack) -> sa.Connection:
        held.enter_context(_forks.held_off())
        if kind != "read":
            if not self._writer.acquire(timeout=5 * _TRY_SECONDS):
                raise sqlite3.OperationalError("database is locked")
            held.callback(self._writer.release)
        connection = held.enter_context(self.engine.connect())
        if kind != "read":
            # With less than FULL, a power cut could forget an action's intent.
            level = "NORMAL" if kind == "lease" else "FULL"
            connection.connection.execute(f"PRAGMA synchronous = {level}")
        connection.exec_driver_sql("BEGIN" if kind == "read" else "BEGIN IMMEDIATE")
        if kind == "read":  # A reader meets a lock only at its first read.
            connection.connection.execute("PRAGMA schema_version").fetchall()
        return connection


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


class _Forks:
    """Closes every connection before a fork.

    A child inherits SQLite's memory of the file's locks, but not the locks. Even its new
    connections then take none, and the next process to close the file deletes their commits.
    """

    def __init__(self) -> None:
        self.engines: WeakSet[sa.Engine] = WeakSet()
        self._opened_by: int | None = None  # the process that may have connections
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._users: list[int] = []  # the thread of each transaction in progress
        self._waiting = 0

    @contextmanager
    def held_off(self) -> Iterator[None]:
        if self._opened_by not in (None, os.getpid()):
            raise StoreError(
                "This process was forked while SQLite was open, so its commits could be lost. "
                "Fork before the first run, or start processes with multiprocessing's `spawn`."
            )
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting or me in self._users)
            self._users.append(me)
            self._opened_by = os.getpid()
        try:
            yield
        finally:
            with self._changed:
                if me in self._users:  # It is not, in a child that was forked in this block.
                    self._users.remove(me)
                self._changed.notify_all()

    def prepare(self) -> None:
        me = threading.get_ident()
        self._changed.acquire()
        self._waiting += 1
        self._changed.wait_for(lambda: not self._users or me in self._users, _FORK_SECONDS)
        if not self._users and self._opened_by == os.getpid():
            for engine in list(self.engines):
                engine.dispose()
            self._opened_by = None

    def go_on(self) -> None:
        self._waiting -= 1
        self._changed.notify_all()
        self._changed.release()


_forks = _Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.prepare, after_in_parent=_forks.go_on, after_in_child=_forks.reset
    )
