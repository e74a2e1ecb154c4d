"""Opening SQLite or Postgres, and the two kinds of transaction."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from loopcap.blocking import caller_retries
from loopcap.errors import LockedError, StoreError, UsageError
from loopcap.paths import data_dir
from loopcap.store import migrations
from loopcap.store.sqlite import Sqlite

if TYPE_CHECKING:
    from loopcap.store.postgres import Postgres

READ_LOCK_SECONDS = 5.0
_opened: dict[sa.URL, "Database"] = {}
_opening: dict[int, threading.Lock] = {}  # by process, because a fork may find it locked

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
    "lock timeout": "End the session that holds the lock, then run `loopcap resume`.",
    "permission denied": "Connect as the database's owner, or grant the role its schema.",
    "password": "Check the user and the password, in the URL or in PGPASSWORD.",
    "fatal:  database": "Create it with createdb, or correct --db.",
    "too many clients": "Raise max_connections, or put a pooler in front.",
    "index row": "Use a shorter name or key.",
    "already exists": "It holds another program's tables. Choose an empty database with --db.",
}


class Database:
    """A migrated database. Use `Database.open`, which shares one pool within a process."""

    def __init__(self, url: sa.URL) -> None:
        self._url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        shown = url.database if self.is_sqlite else url.set(drivername="postgresql", query={})
        self.name = str(shown)
        self._backend = Sqlite(url, **_ENGINE_OPTIONS) if self.is_sqlite else _postgres(url)
        self.engine, self.lock_seconds = self._backend.engine, self._backend.lock_seconds
        with self.read() as connection:
            current = migrations.is_current(connection, self.name)
        if not current:
            with self.write(bulk=True) as connection:
                if not migrations.is_current(connection, self.name):  # Another may have been first.
                    migrations.upgrade(connection)

    @classmethod
    def open(cls, where: "str | os.PathLike[str] | Database | None" = None) -> "Database":
        """Open a path or URL; by default `LOOPCAP_DB`, or a file in the user's data folder."""
        if isinstance(where, Database):
            return where
        url = _to_url(os.fspath(where or _default()))
        with _opening.setdefault(os.getpid(), threading.Lock()):
            known = _opened.get(url)
            if known is None or (known.is_sqlite and not Path(known.name).exists()):
                _opened[url] = cls(url)
            return _opened[url]

    @classmethod
    @contextmanager
    def scratch(cls) -> Iterator["Database"]:
        """Make a database that is deleted after the block."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            db = cls(sa.URL.create("sqlite", database=f"{folder}/scratch.db"))
            try:
                yield db
            finally:
                db.engine.dispose()

    @staticmethod
    def close_all() -> None:
        """Close this process's idle connections, and forget what it has opened."""
        while _opened:
            _opened.popitem()[1].engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one moment and blocks nobody."""
        with self._begin("read") as connection:
            yield connection

    @contextmanager
    def write(self, *, bulk: bool = False, durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends. Postgres locks rows, not the file.

        There, one that pauses for seconds is ended, unless it is `bulk`: an import or a
        migration, which run one at a time. One that is not `durable` may be undone by a power cut
        on SQLite, until the next that is. That suits a lease, whose holder the cut ends too.
        """
        with self._begin("bulk" if bulk else "write" if durable else "lease") as connection:
            yield connection
            connection.commit()
        caller_retries.set(False)  # To call the function again would repeat this commit.

    @property
    def is_default(self) -> bool:
        with suppress(UsageError):
            return self._url == _to_url(_default())
        return False

    @property
    def now(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 on the database's clock, which all machines share."""
        return sa.literal_column(_SQLITE_NOW if self.is_sqlite else _POSTGRES_NOW, sa.Double())

    def now_after(self, earlier: float | sa.ColumnElement[float]) -> sa.ColumnElement[float]:
        """Return `now`, or just after `earlier` if the clock was set back, to keep their order."""
        return sa.case((self.now > earlier, self.now), else_=earlier + 0.001)

    def insert_missing(self, table: sa.Table) -> sa.Insert:
        """An INSERT that skips rows whose key is taken."""
        if self.is_sqlite:
            return table.insert().prefix_with("OR IGNORE")
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()

    @contextmanager
    def _begin(self, kind: str) -> Iterator[sa.Connection]:
        wait = READ_LOCK_SECONDS if kind == "read" and not self.is_sqlite else self.lock_seconds
        if caller_retries.get() and kind != "bulk":
            wait = 0
        try:
            with self._backend.begin(kind, wait) as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error) as error:
            original = getattr(error, "orig", error)
            cause = str(original).strip().partition("\n")[0]
            cures = (cure for sign, cure in _CURES.items() if sign in cause.lower())
            cure = next(cures, "Check that it is running and that --db is right.")
            message = f"Cannot use the database {self.name}: {cause}. {cure}"
            if wait or not self._backend.is_lock(original):
                raise StoreError(message) from error
            locked = LockedError(message)
            locked.patience = self.lock_seconds
            raise locked from error


_SQLITE_NOW = "((julianday('now') - 2440587.5) * 86400.0)"
_POSTGRES_NOW = "extract(epoch from clock_timestamp())::float8"
_ENGINE_OPTIONS: dict[str, Any] = {
    "json_serializer": lambda value: to_json(value, inf_nan_mode="null").decode(),
    "json_deserializer": from_json,
    "hide_parameters": True,
}


def _default() -> str:
    return os.environ.get("LOOPCAP_DB") or str(data_dir() / "loopcap.db")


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


def _postgres(url: sa.URL) -> "Postgres":
    from loopcap.store.postgres import Postgres

    return Postgres(url, **_ENGINE_OPTIONS)
