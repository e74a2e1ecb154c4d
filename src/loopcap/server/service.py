"""What a visitor can do. The REST routes and AG-UI both come through here."""

import hashlib
import json
import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from fastapi import HTTPException

from loopcap.agents.support import webhook
from loopcap.blocking import uninterrupted
from loopcap.errors import UsageError
from loopcap.graphs.program import Program
from loopcap.runtime import runner
from loopcap.server import queries
from loopcap.server.access import Tokens, Visitor
from loopcap.server.dispatch import Dispatcher, InProcess
from loopcap.server.feed import Feed
from loopcap.server.limits import Limits
from loopcap.server.refusals import BusyError, missing
from loopcap.server.roster import Roster, not_served
from loopcap.store import threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.records import RunRecord, new_id

_log = logging.getLogger("loopcap.server")


class Service:
    def __init__(
        self,
        db: Database,
        roster: Roster,
        tokens: Tokens,
        limits: Limits,
        dispatcher: Dispatcher | None = None,
    ) -> None:
        self.db, self.roster, self.tokens, self.limits = db, roster, tokens, limits
        self.feed = Feed(db)
        self._dispatcher = dispatcher or InProcess(db, roster, self.feed.listener)
        self._admitting = threading.Lock()
        self._streams: Counter[Visitor] = Counter()

    async def start(self) -> None:
        await self._dispatcher.start()
        self.feed.open()
        if self.roster.for_customers():
            webhook.deliver_soon(self.db)

    async def stop(self) -> None:
        await self._dispatcher.stop()
        self.feed.close()

    def find_thread(self, connection: sa.Connection, visitor: Visitor, thread_id: str) -> Any:
        """The thread's row, if the visitor may see it."""
        thread = queries.thread(connection, thread_id)
        if thread is None or not (
            visitor.is_operator
            or self.shows(visitor, threads.last_run(connection, thread_id), thread.owner)
        ):
            raise missing("thread", thread_id)
        return thread

    def find_run(self, visitor: Visitor, run_id: str) -> RunRecord:
        with self.db.read() as connection:
            run = threads.run_record(connection, run_id)
            if not self.shows(visitor, run, queries.thread(connection, run.thread_id).owner):
                raise missing("run", run_id)
        return run

    def shows(self, visitor: Visitor, run: RunRecord, owner: str | None) -> bool:
        """The sample shop's c1 is not the real shop's, so a customer sees only what is served."""
        return visitor.is_operator or (owner == visitor.customer_id and self.roster.serves(run))

    async def send(
        self,
        visitor: Visitor,
        agent: str | None,
        thread_id: str | None,
        text: str,
        context: Mapping[str, Any],
        key: str | None,
    ) -> RunRecord:
        """Store a message, and see to it that its run goes on whatever happens to the request."""
        if not visitor.is_operator:
            context = self._customer_context(visitor, text, context)
        if thread_id is None:
            thread_id = self._thread_for(visitor, agent, key) if key else new_id("t_")
        run = await uninterrupted(self._accept, visitor, agent, thread_id, text, context, key)
        await self._dispatch(thread_id)
        return run

    async def decide(self, thread_id: str, decisions: Decisions) -> RunRecord:
        """Record the operator's decisions. Return the run as it was before them."""

        def record() -> RunRecord:
            with self.db.read() as connection:
                self.find_thread(connection, Visitor(), thread_id)
                queue = threads.open_runs(connection, thread_id, 1)
                run = queue[0] if queue else threads.last_run(connection, thread_id)
            self._program_of(run).decide(self.db, thread_id, decisions)
            return run

        if not decisions.by_id():
            raise UsageError("There is no decision. Name a call in approve, reject, done or retry.")
        run = await uninterrupted(record)
        await self._dispatch(thread_id)
        return run

    async def cancel(self, thread_id: str, run_id: str | None = None) -> str:
        """Return the id of the cancelled run, or else of the last, once nothing of it runs."""
        return (await runner.cancel(self.db, thread_id, run_id)).run_id

    @contextmanager
    def stream_slot(self, visitor: Visitor) -> Iterator[None]:
        if self._streams[visitor] >= (most := self.limits.of(visitor).streams):
            raise BusyError(f"The limit is {most:,} open streams. Close one.")
        self._streams[visitor] += 1
        try:
            yield
        finally:
            self._streams[visitor] -= 1
            if not self._streams[visitor]:
                del self._streams[visitor]

    def _customer_context(
        self, visitor: Visitor, text: str, asked: Mapping[str, Any]
    ) -> dict[str, Any]:
        fixed = {"customer_id": visitor.customer_id}
        if asked and asked != fixed:
            raise HTTPException(403, "A customer's token fixes the context. Leave it out.")
        if len(text) > (most := self.limits.customer_message_chars):
            raise UsageError(f"A message can have {most:,} characters. Shorten it.")
        return fixed

    def _thread_for(self, visitor: Visitor, agent: str | None, key: str) -> str:
        """Keys count within a thread, so a repeated first message must find the same one."""
        seed = json.dumps([visitor.customer_id, agent, key]).encode()
        return f"t_{hashlib.sha256(seed).hexdigest()[:24]}"

    def _accept(
        self,
        visitor: Visitor,
        agent: str | None,
        thread_id: str,
        text: str,
        context: Mapping[str, Any],
        key: str | None,
    ) -> RunRecord:
        # Under the lock, two requests cannot both take the last place or the same new thread.
        with self._admitting:
            with self.db.read() as connection:
                if queries.thread(connection, thread_id):
                    owner = self.find_thread(connection, visitor, thread_id).owner
                    program = self._program_of(threads.last_run(connection, thread_id), agent)
                    context = {"customer_id": owner, **context} if owner else context
                else:
                    program = self._first_program(visitor, agent)
                if not (key and queries.knows_key(connection, thread_id, key)):
                    self._check_room(connection, visitor, thread_id)
            run_id = program.submit(self.db, thread_id, text, context, key)
        with self.db.read() as connection:
            return threads.run_record(connection, run_id)

    def _first_program(self, visitor: Visitor, agent: str | None) -> Program:
        if visitor.is_operator:
            if agent is None:
                served = ", ".join(self.roster.names)
                raise UsageError(f"A new thread needs an `agent`. Use one of: {served}.")
            return self.roster.named(agent)
        for program in self.roster.for_customers():
            if agent in (None, program.name):
                return program
        raise HTTPException(403, "A customer's token reaches only the support agent.")

    def _program_of(self, run: RunRecord, asked: str | None = None) -> Program:
        if not self.roster.serves(run):
            raise HTTPException(409, not_served(run))
        if asked not in (None, run.spec.name):
            detail = f"Thread {run.thread_id} is with the agent {run.spec.name}. Use a new thread."
            raise HTTPException(409, detail)
        return self.roster.resolve(run)

    def _check_room(self, connection: sa.Connection, visitor: Visitor, thread_id: str) -> None:
        if (parked := queries.parked_messages(connection, thread_id)) is not None:
            if parked >= (most := self.limits.parked_messages):
                raise BusyError(
                    f"The limit is {most:,} messages behind an action that a person must check. "
                    "Wait for that decision, or use a new thread."
                )
            return
        for whose in dict.fromkeys([visitor, Visitor()]):
            most = self.limits.of(whose).runs
            if queries.active_runs(connection, self.roster.names, whose.customer_id) >= most:
                raise BusyError(f"The limit is {most:,} runs at once. Send it again soon.")

    async def _dispatch(self, thread_id: str) -> None:
        try:
            await self._dispatcher.dispatch(thread_id)
        except Exception as error:
            _log.warning("Thread %s waits for the next sweep: %s", thread_id, error)
