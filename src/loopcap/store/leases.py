"""One holder for each thread: a lease that is renewed, and a fence that every write checks."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from loopcap.errors import LoopcapError, StoreError
from loopcap.store.database import Database
from loopcap.store.schema import runs, threads

LEASE_SECONDS = 10.0
RENEW_SECONDS = 2.0
WATCH_SECONDS = 0.25

_THREAD = threads.c.id == sa.bindparam("thread")
_MINE = _THREAD & (threads.c.fence == sa.bindparam("mine"))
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

    @property
    def is_fresh(self) -> bool:
        """Whether nobody can have taken over, judging by this process's clock alone."""
        return time.monotonic() - self.renewed_at < LEASE_SECONDS / 2

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.db.write() as connection:
            if connection.scalar(_CHECK, {"thread": self.thread_id}) != self.fence:
                raise LeaseLostError(f"Another process took over thread {self.thread_id}.")
            yield connection

    def renew(self) -> None:
        if _renew(self.db, [self]):
            raise LeaseLostError(f"Another process took over thread {self.thread_id}.")

    def release(self) -> None:
        _keeper(self.db).drop(self)
        # If this write fails, the lease runs out by itself.
        with suppress(StoreError), self.db.write() as connection:
            connection.execute(_RELEASE, {"thread": self.thread_id, "mine": self.fence})


def acquire(db: Database, thread_id: str) -> Lease | None:
    """Take the thread's lease, or return None while a live process holds it."""
    look = sa.select(threads.c.fence, threads.c.holder, threads.c.lease_until > db.now)
    take = threads.update().values(holder=_holder(), lease_until=db.now + LEASE_SECONDS)
    with db.write() as connection:
        # A locked row is skipped: its holder may be frozen inside a transaction.
        look = look.where(_THREAD).with_for_update(skip_locked=True)
        found = connection.execute(look, {"thread": thread_id})
        fence, holder, is_held = found.first() or (None, "", None)
        if fence is None or (is_held and not _is_dead(holder)):
            return None
        connection.execute(take.where(_THREAD), {"thread": thread_id, "fence": fence + 1})
        lease = Lease(db, thread_id, fence + 1, time.monotonic())
    _keeper(db).add(lease)
    return lease


def _renew(db: Database, leases: list[Lease]) -> list[Lease]:
    """Extend the leases, and return those that are lost."""
    started = time.monotonic()
    extend = threads.update().where(_MINE, threads.c.holder.is_not(None))
    extend = extend.values(lease_until=db.now + LEASE_SECONDS)
    with db.write() as connection:
        lost = [
            lease
            for lease in sorted(leases, key=lambda lease: lease.thread_id)
            if not connection.execute(
                extend, {"thread": lease.thread_id, "mine": lease.fence}
            ).rowcount
        ]
    for lease in set(leases).difference(lost):
        lease.renewed_at = started
    return lost


class _Keeper:
    """Renews a process's leases and watches for cancels, in a thread that no tool can block."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.leases: set[Lease] = set()
        self.lock = threading.Lock()
        self.watching = False

    def add(self, lease: Lease) -> None:
        with self.lock:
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
            with suppress(StoreError):
                self._tend(held)

    def _tend(self, held: list[Lease]) -> None:
        due = [lease for lease in held if time.monotonic() - lease.renewed_at > RENEW_SECONDS]
        for lease in _renew(self.db, due) if due else []:
            self.drop(lease)
            lease.interrupt()
        running = {lease.run_id: lease for lease in held}
        asked = sa.select(runs.c.id).where(runs.c.id.in_(running), runs.c.cancel_asked)
        with self.db.read() as connection:
            cancelled = connection.scalars(asked).all()
        for run_id in cancelled:
            if running[run_id].run_id == run_id:
                running[run_id].interrupt()


_keeper = cache(_Keeper)


@cache
def _machine() -> str:
    """A name that two processes share only if they can see each other's process ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    return ""


def _holder() -> str:
    return f"{_machine()} {os.getpid()}"


def _is_dead(holder: str) -> bool:
    """Spare the wait for the lease's end when its holder ran on this machine and is gone."""
    machine, _, process = holder.rpartition(" ")
    if not machine or machine != _machine():
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
