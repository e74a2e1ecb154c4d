"""What Postgres needs so that it keeps the same promises as SQLite."""

import os
import time
from contextlib import ExitStack
from itertools import count
from typing import Any

import sqlalchemy as sa
from psycopg.adapt import Dumper
from psycopg.errors import LockNotAvailable

from loopcap.errors import StoreError
from loopcap.text import storable

CONNECTIONS = 10
# A frozen process loses its row locks after this long. A second connection of the same process
# may be next in line for them, and both must be gone by the end of the lease.
FROZEN_SECONDS = 4
# A write waits this long for a restart or a failover: it may hold an action's only result.
OUTAGE_SECONDS = 30.0
_LEAST_LOCK_MS = 25  # To Postgres, 0 means for ever.

# Settings go with each transaction, where a pooler passes them on and no default overrides them.
_DURABLE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT set_config('synchronous_commit', 'on', true)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
_BEGIN = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ",
    "write": (
        f"{_DURABLE}; SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s';"
        f" SET LOCAL tcp_user_timeout = '{FROZEN_SECONDS}s'"
    ),
    "bulk": f"{_DURABLE}; SELECT pg_advisory_xact_lock({int.from_bytes(b'loopcap')})",
}
_BEGIN["lease"] = _BEGIN["write"]  # Here a holder outlives the server's crash.
_FIXED = {
    "autocommit": True,  # We send BEGIN ourselves.
    "client_encoding": "utf8",
    "prepare_threshold": None,  # Prepared statements break behind a pooler, and save a run nothing.
}
_DEFAULTS = {
    "fallback_application_name": "loopcap",
    "connect_timeout": 10,
    # Notice within half a minute that the server's machine is gone.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}


class Postgres:
    """A pool of connections that outlasts the server's restarts."""

    lock_seconds = 30.0

    def __init__(self, url: sa.URL, **options: Any) -> None:
        unset = {name: value for name, value in _DEFAULTS.items() if name not in url.query}
        self.engine = sa.create_engine(
            url,
            connect_args={**unset, **_FIXED},
            pool_size=CONNECTIONS,
            max_overflow=0,
            **options,
        )
        sa.event.listen(self.engine, "connect", _configure, insert=True)
        sa.event.listen(self.engine, "do_executemany", _one_by_one)
        self._down_since: float | None = None
        self._process = os.getpid()

    def begin(self, kind: str, lock_seconds: float) -> sa.Connection:
        """A connection in a transaction. Nothing has been done yet, so it is safe to try again."""
        if self._process != os.getpid():
            self.engine.dispose(close=False)  # After a fork, the connections are the parent's.
            self._process = os.getpid()
        wait = max(round(lock_seconds * 1000), _LEAST_LOCK_MS)
        for attempt in count():
            try:
                connection = self._begin(kind, f"{_BEGIN[kind]}; SET LOCAL lock_timeout = {wait}")
                break
            except sa.exc.OperationalError as error:
                if error.connection_invalidated and attempt == 0:
                    continue  # It was from before a restart. The pool has now dropped the others.
                since = self._down_since = self._down_since or time.monotonic()
                if kind == "read" or time.monotonic() - since > OUTAGE_SECONDS:
                    raise
                time.sleep(0.1)
        self._down_since = None
        return connection

    def is_lock(self, error: object) -> bool:
        return isinstance(error, LockNotAvailable)

    def _begin(self, kind: str, statement: str) -> sa.Connection:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self.engine.connect())
            connection.execution_options(pipelined=kind == "bulk").exec_driver_sql(statement)
            on_failure.pop_all()
            return connection


class _StorableText(Dumper):
    """Postgres refuses a NUL, even in a search for something that cannot exist."""

    def dump(self, obj: str) -> bytes:
        return storable(obj).encode()


def _configure(connection: Any, _: Any) -> None:
    connection.adapters.register_dumper(str, _StorableText)
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise StoreError(
            f"The database {connection.info.dbname} has the encoding {encoding}, which cannot "
            "hold every message. Create one with ENCODING 'UTF8'."
        )


def _one_by_one(cursor: Any, statement: str, rows: Any, context: Any) -> bool:
    """No timeout covers a process that freezes in the middle of psycopg's pipeline."""
    if context.execution_options.get("pipelined"):
        return False
    for row in rows:
        cursor.execute(statement, row)
    return True
