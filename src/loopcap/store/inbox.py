"""Messages and cancels that reach a thread from outside. Neither needs the lease."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import HumanMessage

from loopcap.errors import NotFoundError, UsageError
from loopcap.outcome import Ending
from loopcap.store import decisions, history, journal, schema, tape, threads
from loopcap.store.database import Database
from loopcap.store.records import Call, Progress, Spec, new_id
from loopcap.store.schema import messages, request_keys, runs
from loopcap.text import storable, storable_json

MAX_MESSAGE_CHARS = 1_000_000
MAX_ID_CHARS = 200

# Given a message and the calls that wait for approval: is it a yes, a no, or something else?
Confirms = Callable[[str, Sequence[Call]], bool | None]


@dataclass
class Message:
    """A user's message with all that comes with it. Making one checks it."""

    thread_id: str
    text: str
    context: Mapping[str, Any] = field(default_factory=dict)
    key: str | None = None
    owner: str | None = None
    files: Sequence[dict[str, Any]] = ()  # LangChain's content blocks
    history: Sequence[dict[str, Any]] = ()  # as LangChain's `messages_to_dict` writes it
    limits: Mapping[str, Any] = field(default_factory=dict)  # in place of the agent's budget
    is_trial: bool = False  # counts for a new thread
    digest: str = ""  # of the message as it was sent, before any hook
    run_id: str = field(default_factory=lambda: new_id("run_"))  # if it starts a run

    def __post_init__(self) -> None:
        ids = {"A thread id": self.thread_id, "An owner": self.owner, "A key": self.key}
        for what, given in ids.items():
            is_id = isinstance(given, str) and given.isprintable() and len(given) <= MAX_ID_CHARS
            if given is not None and not (is_id and given):
                raise UsageError(f"{what} must be 1 to {MAX_ID_CHARS} printable characters.")
        if not isinstance(self.text, str):
            raise UsageError(f"The message is a {type(self.text).__name__}. Give it as text.")
        if not self.text.strip():
            raise UsageError("The message is empty. Give it some text.")
        if len(self.text) > MAX_MESSAGE_CHARS:
            raise UsageError(f"A message can have {MAX_MESSAGE_CHARS:,} characters. Shorten it.")
        try:
            self.text, self.context = storable(self.text), storable_json(self.context)
        except ValueError as error:
            raise UsageError(f"The context is stored, so it must be JSON data: {error}.") from None
        if self.key and not self.digest:
            sent = json.dumps([self.text, self.context, *self.files, *self.history], sort_keys=True)
            self.digest = hashlib.sha256(sent.encode()).hexdigest()


def thread_for_key(owner: str | None, agent: str | None, key: str) -> str:
    """Keys count within a thread, so a repeated first message must find the same one."""
    return f"t_{hashlib.sha256(json.dumps([owner, agent, key]).encode()).hexdigest()[:24]}"


def submit(
    db: Database,
    message: Message,
    spec: Spec,
    progress: Progress | None = None,
    confirms: Confirms | None = None,
) -> str:
    """Commit a message and return its run's id. Sent again with the same key, it adds nothing."""
    name, thread_id = spec.identity, message.thread_id
    blank = {"id": thread_id, "agent": spec.name, "name": name, "owner": message.owner}
    with db.write() as connection:
        while (thread := connection.execute(threads.LOCK, {"thread": thread_id}).first()) is None:
            counters = {"run_count": 0, "fence": 0, "updated_at": 0, "is_trial": message.is_trial}
            connection.execute(db.insert_missing(schema.threads), blank | counters)
        check_access(thread, message.owner, name)
        if known := _keyed_run(connection, message):
            return known
        if message.history and thread.run_count:
            raise UsageError(f"Thread {thread_id} has a history of its own. Leave `history` out.")
        run_id = _as_reply(connection, message, confirms) if confirms else None
        if run_id is None:
            run_id = _add_run(db, connection, message, thread, spec, progress)
        if message.key:
            row = {"thread_id": thread_id, "key": message.key, "digest": message.digest}
            connection.execute(request_keys.insert(), {**row, "run_id": run_id})
        return run_id


def check_access(thread: Any, owner: str | None, agent: str | None) -> None:
    if thread.owner != owner:
        raise NotFoundError(f"Thread {thread.id} is someone else's. Choose another thread id.")
    threads.check_agent(thread, agent)


def ask_cancel(db: Database, thread_id: str, run_id: str | None = None) -> list[str]:
    """Ask one run, or all that are open, to stop. One that has not started ends here."""
    with db.write() as connection:
        threads.lock(connection, thread_id)
        queue = threads.open_runs(connection, thread_id)
        chosen = [run for run in queue if run_id in (None, run.id)]
        for run in chosen:
            changes: dict[str, Any] = {"cancel_asked": True}
            if run.status == "queued" and run.last_event == 0:
                ending = Ending(status="cancelled", answer="Cancelled before it started.")
                changes |= journal.ending_columns(ending, is_open=False)
                threads.touch(connection, thread_id)
            connection.execute(runs.update().where(runs.c.id == run.id), changes)
        return [run.id for run in chosen]


def _add_run(
    db: Database,
    connection: sa.Connection,
    message: Message,
    thread: Any,
    spec: Spec,
    progress: Progress | None,
) -> str:
    run_id, number, now = message.run_id, thread.run_count + 1, db.now_after(thread.updated_at)
    row = {
        "id": run_id,
        "thread_id": message.thread_id,
        "number": number,
        "input": message.text,
        "context": message.context,
        "spec": spec.model_dump(),
        "progress": (progress or Progress()).model_dump(),
        "status": "queued",
        "is_open": True,
        "cancel_asked": False,
        "takeovers": 0,
        "last_event": 0,
        "answer": "",
        "ending": {},
    }
    connection.execute(runs.insert().values(created_at=now), row)
    attached = [(history.GIVEN, body) for body in message.history]
    attached += [(history.FILES, body) for body in message.files]
    rows = [
        {"run_id": run_id, "position": position, "scope": scope, "role": "user", "body": body}
        for position, (scope, body) in enumerate(attached)
    ]
    if rows:
        connection.execute(messages.insert(), rows)
    counted = schema.threads.update().values(run_count=number, updated_at=now)
    connection.execute(counted.where(schema.threads.c.id == message.thread_id))
    return run_id


def _keyed_run(connection: sa.Connection, message: Message) -> str | None:
    if not message.key:
        return None
    same = (request_keys.c.thread_id == message.thread_id) & (request_keys.c.key == message.key)
    known = connection.execute(sa.select(request_keys).where(same)).first()
    if known and known.digest != message.digest:
        raise UsageError("That idempotency key was used for another message. Use a new key.")
    return known.run_id if known else None


def _as_reply(connection: sa.Connection, message: Message, confirms: Confirms) -> str | None:
    """If the message is a yes or a no to the waiting run, make it that run's decision."""
    run, ledger = decisions.waiting_run(connection, message.thread_id)
    asked = [call for call in ledger.values() if call.waits]
    if run is None or run.cancel_asked or any(call.state != "approval" for call in asked):
        return None
    agreed = None if message.files else confirms(message.text, asked)
    if agreed is None or len(threads.open_runs(connection, message.thread_id, limit=2)) > 1:
        return None
    for call in asked:
        decisions.apply(call, "approve" if agreed else "reject", message.owner)
    length = connection.scalar(sa.select(sa.func.count()).where(messages.c.run_id == run.id))
    row: dict[str, Any] = {"run_id": run.id, "position": length, "scope": ""}
    row |= history.encode(HumanMessage(message.text))
    row["body"]["asked"] = run.answer  # which the run's next answer replaces
    connection.execute(messages.insert(), row)
    tape.add(connection, run.id, [tape.entry("message", text=message.text)])
    decisions.requeue(connection, run, asked)
    return run.id
