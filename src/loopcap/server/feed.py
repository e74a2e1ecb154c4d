"""Following runs. Events come from the database, since another process may be doing the run."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from loopcap.errors import NotFoundError, StoreError
from loopcap.events import Event, Listener, RunEnded, RunStarted, TextDelta
from loopcap.runtime import runner
from loopcap.server import queries
from loopcap.store import threads
from loopcap.store.database import Database
from loopcap.store.records import ACTIVE

POLL_SECONDS = 0.1
_QUEUED_SECONDS = 1.0
Numbered = tuple[int | None, Event]  # Only stored events have an id.


@dataclass(eq=False)
class _Reader:
    run_id: str
    after: int
    status: str | None = None  # as last read; None asks for a read
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Feed:
    """One query in each tick looks at all followed runs, and wakes the readers that are behind."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._readers: dict[str, set[_Reader]] = {}
        self._drafts: dict[str, list[str]] = {}  # the reply that a model is writing just now
        self._closed = False

    def open(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while not self._closed:
            await asyncio.sleep(POLL_SECONDS)
            if not self._readers:
                continue
            with suppress(StoreError):  # An outage may pass.
                marks = await asyncio.to_thread(queries.marks, self._db, list(self._readers))
                for reader in (r for readers in self._readers.values() for r in readers):
                    status, last_event = marks.get(reader.run_id, (None, 0))
                    if status != reader.status or last_event > reader.after:
                        reader.status = None
                        reader.woken.set()

    def close(self) -> None:
        """End every stream without its last event, so that its client comes back for the rest."""
        self._closed = True
        for run_id in self._readers:
            self._wake(run_id)

    def listener(self) -> Listener:
        """For one `advance` in this process. It keeps the draft, which is never stored."""
        run_id, task = "", asyncio.current_task()

        def listen(event: Event) -> None:
            nonlocal run_id
            if isinstance(event, TextDelta):
                self._drafts.setdefault(run_id, []).append(event.text)
                self._wake(run_id)
            else:
                self._drafts.pop(run_id, None)
                run_id = event.run_id if isinstance(event, RunStarted) else run_id

        if task:
            task.add_done_callback(lambda _: self._drafts.pop(run_id, None))
        return listen

    async def follow(self, run_id: str, after: int = 0) -> AsyncGenerator[Numbered, None]:
        """The events after that id, then drafts and events as they come, and last RunEnded."""
        reader = _Reader(run_id, after)
        self._readers.setdefault(run_id, set()).add(reader)
        shown, pieces = None, 0
        try:
            while not self._closed:
                reader.woken.clear()
                draft = self._drafts.get(run_id)
                # What was stored before a draft began is sent before it.
                if reader.status != "running" or draft is not shown:
                    for number, event in await asyncio.to_thread(self._read, reader):
                        yield number, event
                        if isinstance(event, RunEnded):
                            return
                if draft is not shown:
                    shown, pieces = draft, 0
                if draft and draft is self._drafts.get(run_id) and draft[pieces:]:
                    text, pieces = "".join(draft[pieces:]), len(draft)
                    yield None, TextDelta(text=text)
                # A queued run starts to wait when the one ahead does, with no change of its own.
                with suppress(TimeoutError):
                    async with asyncio.timeout(
                        _QUEUED_SECONDS if reader.status == "queued" else None
                    ):
                        await reader.woken.wait()
        except (StoreError, NotFoundError):
            return  # The client's next request is refused with the reason.
        finally:
            self._readers[run_id].discard(reader)
            if not self._readers[run_id]:
                del self._readers[run_id]

    def _wake(self, run_id: str) -> None:
        for reader in self._readers.get(run_id, ()):
            reader.woken.set()

    def _read(self, reader: _Reader) -> list[Numbered]:
        with self._db.read() as connection:
            record = threads.run_record(connection, reader.run_id)
        ended: list[Numbered] = []
        if record.status != "running":
            outcome = runner.outcome(self._db, record.thread_id, record.id)
            if outcome.status not in ACTIVE:
                ended.append((None, RunEnded(outcome=outcome)))
        # Read after the outcome, so that none that led to it is missed.
        with self._db.read() as connection:
            events = threads.events_after(connection, reader.run_id, reader.after)
        reader.status, reader.after = record.status, events[-1][0] if events else reader.after
        return [*events, *ended]
