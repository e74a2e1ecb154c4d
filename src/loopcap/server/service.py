"""What a visitor can do. The REST routes and AG-UI both come through here."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa
from fastapi import HTTPException

from loopcap.blocking import uninterrupted
from loopcap.errors import StoreError, UsageError
from loopcap.graphs.program import Program
from loopcap.runtime import runner
from loopcap.server import queries
from loopcap.server.access import Tokens, Visitor
from loopcap.server.dispatch import Dispatcher, InProcess
from loopcap.server.feed import Feed
from loopcap.server.limits import Limits
from loopcap.server.refusals import BusyError, missing
from loopcap.server.roster import Roster, not_served
from loopcap.store import decisions, threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.inbox import Message, thread_for_key
from loopcap.store.records import RunRecord, new_id
from loopcap.store.search import indexing

INDEX_SECONDS = 30
_log = logging.getLogger("loopcap.server")


@dataclass
class Incoming:
    """A message as a request gave it, before anything has been checked."""

    text: str
    agent: str | None = None
    thread_id: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    key: str | None = None
    owner: str | None = None
    files: Sequence[dict[str, Any]] = ()
    is_trial: bool = False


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
        self._admitting = asyncio.Lock()
        self._arriving: dict[str, Visitor] = {}  # admitted runs, which may not be stored yet
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._streams: Counter[Visitor] = Counter()

    async def start(self) -> None:
        await self._dispatcher.start()
        self.feed.open()
        self.roster.start(self.db)
        self._indexer = asyncio.create_task(self._keep_indexed())

    async def stop(self) -> None:
        self._indexer.cancel()
        await self._dispatcher.stop()
        self.feed.close()

    async def _keep_indexed(self) -> None:
        """A search indexes what is new first, and this keeps that little."""
        while True:
            with suppress(StoreError):
                await asyncio.to_thread(indexing.catch_up, self.db, self._indexer.done)
            await asyncio.sleep(INDEX_SECONDS)

    def find_thread(self, connection: sa.Connection, visitor: Visitor, thread_id: str) -> Any:
        """The thread's row, if the visitor may see it."""
        thread = threads.find(connection, thread_id)
        if thread is None or not (visitor.is_operator or thread.owner == visitor.owner):
            raise missing("thread", thread_id)
        if not visitor.is_operator and not self.shows(
            visitor, threads.last_run(connection, thread_id), thread
        ):
            raise missing("thread", thread_id)
        return thread

    def find_run(self, visitor: Visitor, run_id: str) -> RunRecord:
        with self.db.read() as connection:
            run = threads.run_record(connection, run_id)
            if not self.shows(visitor, run, threads.find(connection, run.thread_id)):
                raise missing("run", run_id)
        return run

    def shows(self, visitor: Visitor, run: RunRecord, thread: Any) -> bool:
        """The sample shop's c1 is not the real shop's, so an end user sees only what is served."""
        return visitor.is_operator or (
            (thread.owner, thread.is_trial) == (visitor.owner, visitor.is_trial)
            and self.roster.serves(run)
            and self.roster.serving(run.spec.name).has_users
        )

    async def send(self, visitor: Visitor, sent: Incoming) -> RunRecord:
        """Store a message, and see to it that its run goes on whatever happens to the request."""
        if not visitor.is_operator:
            sent = self._from_user(visitor, sent)
        thread_id = sent.thread_id
        if thread_id is None:
            key = sent.key and "trial " * sent.is_trial + sent.key
            thread_id = thread_for_key(sent.owner, sent.agent, key) if key else new_id("t_")
        # Hooks may take long, so only messages for the same thread wait for each other's.
        async with self._writing.setdefault(thread_id, asyncio.Lock()):
            async with self._admitting:  # Two requests cannot both take the last place.
                arriving = self._arriving.copy()
                program, message = await uninterrupted(
                    self._admit, visitor, sent, thread_id, arriving
                )
                self._arriving[message.run_id] = visitor
            try:
                run_id = await program.accept(self.db, message)
            finally:
                del self._arriving[message.run_id]
        await self._dispatch(thread_id)
        return await uninterrupted(runner.record_of, self.db, run_id)

    async def decide(self, visitor: Visitor, thread_id: str, given: Decisions) -> RunRecord:
        """Record decisions, and return the run as it was before them.

        A call of an agent that is not served can only be settled, which cancels its run.
        """
        verdicts = given.by_id()
        given = replace(given, by=visitor.owner or visitor.name or given.by)

        def record() -> RunRecord:
            with self.db.read() as connection:
                self.find_thread(connection, visitor, thread_id)
                waiting, ledger = decisions.waiting_run(connection, thread_id)
                run = waiting or threads.last_run(connection, thread_id)
            theirs = self.roster.serving(run.spec.name).questions
            if not visitor.is_operator and any(
                call_id not in ledger or ledger[call_id].tool not in theirs for call_id in verdicts
            ):
                raise HTTPException(403, "That question is not waiting for your answer.")
            if self.roster.serves(run) or {*verdicts.values()} - {"reject", "done"}:
                self.program_of(run).decide(self.db, thread_id, given)
            else:
                decisions.decide(self.db, thread_id, given, lambda *_: {})
            return run

        if not verdicts:
            raise UsageError(
                "There is no decision. Name a call in approve, reject, answers, done or retry."
            )
        if not visitor.is_operator:
            if {*verdicts.values()} != {"answer"}:
                raise HTTPException(403, "Only an operator may decide on a call.")
            for answer in given.answers.values():
                self._check_length(str(answer))
        run = await uninterrupted(record)
        if self.roster.serves(run):
            await self._dispatch(thread_id)
        else:
            await self.cancel(thread_id, run.id)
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

    def _from_user(self, visitor: Visitor, sent: Incoming) -> Incoming:
        keys = (self.roster.serving(name).owner_key for name in self.roster.for_users)
        contexts = [{}, *({key: visitor.owner} for key in keys if key)]
        if sent.context not in contexts or sent.owner not in (None, visitor.owner):
            raise HTTPException(403, "An end user cannot set the context or the owner.")
        self._check_length(sent.text)
        return replace(sent, context={}, owner=visitor.owner, is_trial=visitor.is_trial)

    def _check_length(self, text: str) -> None:
        if len(text) > (most := self.limits.customer_message_chars):
            raise UsageError(f"A message can have {most:,} characters. Shorten it.")

    def _admit(
        self, visitor: Visitor, sent: Incoming, thread_id: str, arriving: dict[str, Visitor]
    ) -> tuple[Program, Message]:
        owner, context = sent.owner, sent.context
        with self.db.read() as connection:
            if threads.find(connection, thread_id):
                thread = self.find_thread(connection, visitor, thread_id)
                program = self.program_of(threads.last_run(connection, thread_id), sent.agent)
                owner = owner or thread.owner
                if sent.is_trial and not thread.is_trial:
                    raise HTTPException(409, f"Thread {thread_id} is no trial. Use a new thread.")
            else:
                program = self._first_program(visitor, sent.agent)
            if not (sent.key and queries.knows_key(connection, thread_id, sent.key)):
                self._check_room(connection, visitor, thread_id, arriving)
        if owner and (key := program.serving.owner_key):
            context = {key: owner, **context}
        message = Message(thread_id, sent.text, context, sent.key, owner, sent.files)
        message.is_trial = sent.is_trial
        return program, message

    def _first_program(self, visitor: Visitor, agent: str | None) -> Program:
        if visitor.is_operator:
            if agent is None:
                served = ", ".join(self.roster.names)
                raise UsageError(f"A new thread needs an `agent`. Use one of: {served}.")
            return self.roster.named(agent)
        for name in self.roster.for_users:
            if agent in (None, name):
                return self.roster.named(name)
        raise HTTPException(403, "That agent is not open to end users.")

    def program_of(self, run: RunRecord, asked: str | None = None) -> Program:
        if not self.roster.serves(run):
            raise HTTPException(409, not_served(run))
        if asked not in (None, run.spec.name):
            detail = f"Thread {run.thread_id} is with the agent {run.spec.name}. Use a new thread."
            raise HTTPException(409, detail)
        return self.roster.resolve(run)

    def _check_room(
        self,
        connection: sa.Connection,
        visitor: Visitor,
        thread_id: str,
        arriving: dict[str, Visitor],
    ) -> None:
        if (parked := queries.parked_messages(connection, thread_id)) is not None:
            if parked >= (most := self.limits.parked_messages):
                raise BusyError(
                    f"The limit is {most:,} messages behind an action that a person must check. "
                    "Wait for that decision, or use a new thread."
                )
            return
        for whose in [Visitor()] if visitor.is_operator else [visitor, Visitor()]:
            most = self.limits.of(whose).runs
            coming = [
                run for run, sender in arriving.items() if whose.owner in (None, sender.owner)
            ]
            others = queries.active_runs(connection, self.roster.names, whose.owner, coming)
            if others + len(coming) >= most:
                raise BusyError(f"The limit is {most:,} runs at once. Send it again soon.")

    async def _dispatch(self, thread_id: str) -> None:
        try:
            await self._dispatcher.dispatch(thread_id)
        except Exception as error:
            _log.warning("Thread %s waits for the next sweep: %s", thread_id, error)
