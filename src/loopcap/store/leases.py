"""One holder for each thread: a lease that is renewed, and a fence that every write checks."""

import os
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from loopcap.blocking import caller_retries
from loopcap.errors import LoopcapError, StoreError
from loopcap.store import driver
from loopcap.store.database import Database
from loopcap.store.schema import runs, threads

LEASE_SECONDS = 10.0
RENEW_SECONDS = 2.0
WATCH_SECONDS = 0.25
_FORGET_SECONDS = 600

_THREAD = threads.c.id == sa.bindparam("thread")
_MINE = _THREAD & (threads.c.fence == sa.bindparam("mine"))
_HELD = _MINE & threads.c.holder.is_not(None)
_HELD_AMONG = threads.c.id.in_(sa.bindparam("threads")) & threads.c.holder.is_not(None)
_CHECK = sa.select(threads.c.fence).where(_THREAD).with_for_update()
_RELEASE = threads.update().where(_MINE).values(holder=None, lease_until=None)


class LeaseLostError(LoopcapError):
    """Another process has taken over the thread."""


@dataclass(eq=False)
class Lease:
    db: Database
    thread_id: str
    fence: int
    renewed_at: float
    run_id: str | None = None  # the run in progress
    # Called from another thread when the lease is lost or the run is cancelled.
    interrupt: Callable[[], object] = lambda: None
    is_released: bool = False

    @property
    def is_fresh(self) -> bool:
        """Whether nobody can have taken over, judging by this process's clock alone."""
        return time.monotonic() - self.renewed_at < LEASE_SECONDS / 2

    @property
    def key(self) -> dict[str, object]:
        return {"thread": self.thread_id, "mine": self.fence}

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sa.Connection]:
        with self.db.write(durable=durable) as connection:
            row = driver.execute(connection, _CHECK, {"thread": self.thread_id}).fetchone()
            if row != (self.fence,):
                raise LeaseLostError(f"Another process took over thread {self.thread_id}.")
            yield connection

    def renew(self) -> None:
        started = time.monotonic()
        with self.write() as connection:
            driver.execute(connection, _extension(self.db, LEASE_SECONDS), self.key)
        self.renewed_at = started

    def release(self) -> None:
        self.is_released = True
        # If this write fails, the keeper tries again.
        with suppress(StoreError):
            with self.db.write(durable=False) as connection:
                driver.execute(connection, _RELEASE, self.key)
            _keeper(self.db, os.getpid()).drop(self)


def acquire(db: Database, thread_id: str) -> Lease | None:
    """Take the thread's lease, or return None while its holder may be alive. Then ask again.

    The clock may have jumped either way, so it alone never ends a lease: this process must also
    have watched it go unrenewed for as long as a holder counts it as fresh.
    """
    keeper = _keeper(db, os.getpid())
    with db.write(durable=False) as connection:
        row = connection.execute(_look(db, LEASE_SECONDS), {"thread": thread_id}).first()
        if row is None:
            if keeper.unchanged_for(thread_id, "locked") > db.lock_seconds:
                raise StoreError(
                    f"Thread {thread_id} is locked in the database. "
                    "End the session that holds the lock, then run `loopcap resume`."
                )
            return None
        if row.lease_until and not _is_dead(row.holder):
            silence = keeper.unchanged_for(thread_id, (row.fence, row.lease_until))
            if row.is_current or silence < LEASE_SECONDS / 2:
                return None
        taken = {"thread": thread_id, "fence": row.fence + 1, "holder": _holder()}
        driver.execute(connection, _extension(db, LEASE_SECONDS, _THREAD), taken)
        lease = Lease(db, thread_id, row.fence + 1, time.monotonic())
    keeper.add(lease)
    return lease


def is_unattended(db: Database) -> sa.ColumnElement[bool]:
    """Match the threads to call `acquire` on: free, late for renewal, or dated in the future."""
    left = sa.func.coalesce(threads.c.lease_until, 0) - db.now
    return ~left.between(LEASE_SECONDS - 1.5 * RENEW_SECONDS, LEASE_SECONDS)


@cache
def _look(db: Database, seconds: float) -> sa.Select[Any]:
    is_current = threads.c.lease_until.between(db.now, db.now + seconds)
    look = sa.select(*threads.c["fence", "holder", "lease_until"], is_current.label("is_current"))
    # A locked row is skipped: its holder may be frozen inside a transaction.
    return look.where(_THREAD).with_for_update(skip_locked=True)


@cache
def _extension(db: Database, seconds: float, which: sa.ColumnElement[bool] = _HELD) -> sa.Update:
    return threads.update().where(which).values(lease_until=db.now + seconds)


class _Keeper:
    """Renews a process's leases and watches for cancels, in a thread that no tool can block."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.leases: set[Lease] = set()
        self.lock = threading.Lock()
        self.watching = False
        # Of others' leases: what was seen last, when, and for how long it had been so.
        self._seen: OrderedDict[str, tuple[object, float, float]] = OrderedDict()

    def unchanged_for(self, thread_id: str, state: object) -> float:
        """Note a look at a thread's lease, and return for how long it has been seen like this."""
        with self.lock:
            now = time.monotonic()
            before, then, seconds = self._seen.pop(thread_id, (None, now, 0.0))
            # A long gap counts little: what kept us from looking may have kept it from renewing.
            seconds = seconds + min(now - then, RENEW_SECONDS) if state == before else 0.0
            self._seen[thread_id] = state, now, seconds
            while next(iter(self._seen.values()))[1] < now - _FORGET_SECONDS:
                self._seen.popitem(last=False)
            return seconds

    def add(self, lease: Lease) -> None:
        with self.lock:
            self._seen.pop(lease.thread_id, None)
            self.leases.add(lease)
            if not self.watching:
                self.watching = True
                threading.Thread(target=self._watch, name="loopcap-leases", daemon=True).start()

    def drop(self, lease: Lease) -> None:
        with self.lock:
            self.leases.discard(lease)

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self.lock:
                held = list(self.leases)
                if not held:
                    self.watching = False
                    return
            # An outage may pass. If it does not, the run's own next write reports it.
            for chore in (self._renew, self._pass_on_cancels):
                caller_retries.set(True)
                with suppress(StoreError):
                    chore(held)

    def _renew(self, held: list[Lease]) -> None:
        """Renew what is due, and finish releases. A locked row waits for the next round."""
        started = time.monotonic()
        due = [one for one in held if one.is_released or started - one.renewed_at > RENEW_SECONDS]
        if not due:
            return
        rows = sa.select(*threads.c["id", "fence"])
        rows = rows.where(threads.c.id.in_([lease.thread_id for lease in due]))
        unlocked = rows.with_for_update(skip_locked=True, key_share=True)
        extension = _extension(self.db, LEASE_SECONDS, _HELD_AMONG)
        with self.db.write(durable=False) as connection:
            free = {(row.id, row.fence) for row in connection.execute(unlocked)}
            ours = {(row.id, row.fence) for row in connection.execute(rows)}
            written = [lease for lease in due if (lease.thread_id, lease.fence) in free]
            released = {lease for lease in written if lease.is_released}
            driver.execute(connection, _RELEASE, *(lease.key for lease in released))
            # One statement, since a round trip for each could outlast the leases on a busy host.
            kept = [lease.thread_id for lease in written if lease not in released]
            connection.execute(extension, {"threads": kept})
        for lease in written:
            lease.renewed_at = started
        for lease in due:
            if lease in released or (lease.thread_id, lease.fence) not in ours:
                self.drop(lease)
                if not lease.is_released:
                    lease.interrupt()

    def _pass_on_cancels(self, held: list[Lease]) -> None:
        running = {lease.run_id: lease for lease in held}
        asked = sa.select(runs.c.id).where(runs.c.id.in_(running), runs.c.cancel_asked)
        with self.db.read() as connection:
            cancelled = connection.scalars(asked).all()
        for run_id in cancelled:
            if running[run_id].run_id == run_id:
                running[run_id].interrupt()


@cache
def _keeper(db: Database, _process: int) -> _Keeper:
    return _Keeper(db)  # A forked child has neither its parent's thread nor its leases.


@cache
def _machine() -> str:
    """A name that two processes share only if they can see each other's process ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    return ""


def _holder() -> str:
    return f"{_machine()} {os.getpid()}"


def _is_dead(holder: str | None) -> bool:
    """Spare the wait for the lease's end when its holder ran on this machine and is gone."""
    machine, _, process = (holder or "").rpartition(" ")
    if not machine or machine != _machine():
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
