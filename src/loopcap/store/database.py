"""Opening SQLite or Postgres, and the two kinds of transaction."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from loopcap.errors import StoreError, UsageError
from loopcap.paths import data_dir
from loopcap.store import migrations

BUSY_SECONDS = 60
_opened: dict[tuple[int, sa.URL], "Database"] = {}
_opening = threading.Lock()

_CURES = {
    "disk is full": "Free some space, then run `loopcap resume`.",
    "no space left": "Free some space, then run `loopcap resume`.",
    "disk i/o": "Check that the disk has space and is healthy, then run `loopcap resume`.",
    "readonly": "Make the file and its folder writable, or choose another with --db.",
    "read-only": "Connect to a database that takes writes.",
    "unable to open": "Check that it is a file in a writable folder, or choose another with --db.",
    "not a database": "It is damaged or not a database. Restore a backup, or choose another --db.",
    "malformed": "It is damaged. Restore a backup, or choose another with --db.",
    "locked": "Another program holds it. Close that program and try again.",
    "already exists": "It holds another program's tables. Choose an empty database with --db.",
}


class Database:
    """A migrated database. Use `Database.open`, which shares one pool within a process."""

    def __init__(self, url: sa.URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = str(url.database) if self.is_sqlite else str(url.set(query={}))
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgres_engine(url)
        # Threads queue here, because SQLite's own busy handler polls and is not fair.
        self._writer = threading.RLock() if self.is_sqlite else nullcontext()
        with self.read() as connection:
            current = migrations.is_current(connection, self.name)
        if not current:
            with self.write() as connection:
                migrations.upgrade(connection)

    @classmethod
    def open(cls, where: "str | os.PathLike[str] | Database | None" = None) -> "Database":
        """Open a path or URL; by default `LOOPCAP_DB`, or a file in the user's data folder."""
        if isinstance(where, Database):
            return where
        url = _to_url(os.fspath(where or os.environ.get("LOOPCAP_DB") or data_dir() / "loopcap.db"))
        key = (os.getpid(), url)
        with _opening:
            known = _opened.get(key)
            if known is None or (known.is_sqlite and not Path(known.name).exists()):
                _opened[key] = cls(url)
            return _opened[key]

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one moment and blocks nobody."""
        with self._explained(), self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends. Postgres locks rows, not the file."""
        with self._explained(), self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @property
    def now(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 on the database's clock, which all machines share."""
        return sa.literal_column(_SQLITE_NOW if self.is_sqlite else _POSTGRES_NOW, sa.Double())

    def insert_missing(self, table: sa.Table) -> sa.Insert:
        """An INSERT that skips rows whose key is taken."""
        if self.is_sqlite:
            return table.insert().prefix_with("OR IGNORE")
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            cures = (cure for sign, cure in _CURES.items() if sign in cause.lower())
            cure = next(cures, "Check that it is running and that --db is right.")
            raise StoreError(f"Cannot use the database {self.name}: {cause}. {cure}") from error


_SQLITE_NOW = "((julianday('now') - 2440587.5) * 86400.0)"
_POSTGRES_NOW = "extract(epoch from clock_timestamp())::float8"
_create_engine = partial(
    sa.create_engine,
    json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
    json_deserializer=from_json,
    hide_parameters=True,
)


def _to_url(where: str) -> sa.URL:
    if "://" in where:
        try:
            url = sa.make_url(where)
        except (sa.exc.ArgumentError, ValueError):
            raise UsageError("The database URL is malformed. Use postgresql://HOST/NAME.") from None
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite":
            raise UsageError(f"{url.drivername}:// is not supported. Use a path or postgresql://.")
        where = url.database or ":memory:"
    if where == ":memory:":
        raise UsageError("A database in memory cannot survive a crash. Give the path of a file.")
    return sa.URL.create("sqlite", database=str(Path(where).expanduser().resolve()))


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    path = Path(str(url.database))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create {path}: {error.strerror}. Choose another --db.") from error
    options = {"timeout": BUSY_SECONDS, "isolation_level": None, "check_same_thread": False}
    engine = _create_engine(url, connect_args=options, max_overflow=-1)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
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


def _postgres_engine(url: sa.URL) -> sa.Engine:
    # A process frozen inside a transaction must not keep its row locks past its lease.
    options = {"connect_timeout": 10, "options": "-c idle_in_transaction_session_timeout=8000"}
    unset = {name: value for name, value in options.items() if name not in url.query}
    try:
        return _create_engine(url, connect_args=unset, pool_pre_ping=True, pool_size=8)
    except ImportError as error:
        raise UsageError("Postgres needs loopcap's `postgres` extra. Install it.") from error
