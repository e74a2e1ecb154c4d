"""Keeping runs apart that were in flight when a process died, until the killer is known."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from loopcap.blocking import uninterrupted
from loopcap.store import backlog
from loopcap.store.database import Database

PLACES = 16


class QuarantinedError(Exception):
    """Other suspects have the room. The run stays in the store for a later sweep."""


class Quarantine:
    """Lets runs that died twice at one step go on a few at a time, and after that one at a time.

    Every run in flight is charged for its process's death. Without this, the bystanders would
    be taken up with the killer each time, and reach the limit of crashes together with it.
    """

    def __init__(self, db: Database) -> None:
        self._db, self._free = db, PLACES

    @asynccontextmanager
    async def admit(self, thread_id: str) -> AsyncIterator[None]:
        """Hold the places that the thread's next run needs: none, unless it is a suspect."""
        takeovers = await uninterrupted(backlog.takeovers, self._db, thread_id)
        places = takeovers if takeovers < 2 else PLACES
        if places > self._free:
            raise QuarantinedError
        self._free -= places
        try:
            yield
        finally:
            self._free += places
