"""SQLite, set up for several processes and for power cuts."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from loopcap.errors import StoreError

BUSY_SECONDS = 60


class Sqlite:
    def __init__(self, url: sa.URL, **options: Any) -> None:
        path = Path(str(url.database))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(
                f"Cannot create {path}: {error.strerror}. Choose another --db."
            ) from error
        settings = {"timeout": BUSY_SECONDS, "isolation_level": None, "check_same_thread": False}
        self.engine = sa.create_engine(url, connect_args=settings, max_overflow=-1, **options)
        sa.event.listen(self.engine, "connect", _configure)

    @contextmanager
    def begin(self, kind: str) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if kind == "read" else "BEGIN IMMEDIATE")
            yield connection


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # The switch to WAL ignores the busy timeout when two processes make it at once.
            if "locked" not in str(error) or time.monotonic() > give_up:
                raise
            time.sleep(0.02)
    # With less than FULL, a power cut could forget an action's intent.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
