"""What reaches a thread from outside: messages, decisions and cancels. None needs the lease."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import HumanMessage

from loopcap.errors import NotFoundError, UsageError
from loopcap.outcome import Ending
from loopcap.store import history, journal, tape
from loopcap.store.database import Database
from loopcap.store.records import Call, Progress, RunRecord, Spec, new_id
from loopcap.store.schema import messages, request_keys, runs, threads
from loopcap.store.threads import missing, open_runs
from loopcap.text import brief, call_text, storable, storable_json

MAX_MESSAGE_CHARS = 1_000_000
MAX_ID_CHARS = 200

# Given a message and the calls that wait for approval: is it a yes, a no, or something else?
Confirms = Callable[[str, Sequence[Call]], bool | None]
CheckEdit = Callable[[str, dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Decisions:
    approve: Sequence[str] = ()
    reject: Sequence[str] = ()
    done: Sequence[str] = ()
    retry: Sequence[str] = ()
    edit: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    def by_id(self) -> dict[str, str]:
        verdicts: dict[str, str] = {}
        named = {**vars(self), "approve": [*self.approve, *self.edit], "edit": ()}
        for verdict, ids in named.items():
            for call_id in ids:
                if verdicts.setdefault(call_id, verdict) != verdict:
                    raise UsageError(f"{call_id} has two decisions. Give it one.")
        return verdicts


def submit(
    db: Database,
    thread_id: str,
    text: str,
    spec: Spec,
    *,
    context: Mapping[str, Any] | None = None,
    owner: str | None = None,
    key: str | None = None,
    confirms: Confirms | None = None,
) -> str:
    """Commit a message and return its run's id. Sent again with the same key, it adds nothing."""
    _check_id("A thread id", thread_id)
    _check_id("A customer id", owner or "-")
    _check_id("An idempotency key", key or "-")
    text, context = _checked(text, context or {})
    digest = hashlib.sha256(json.dumps([text, context], sort_keys=True).encode()).hexdigest()
    blank = {"id": thread_id, "agent": spec.name, "owner": owner, "run_count": 0, "fence": 0}
    with db.write() as connection:
        while (thread := connection.execute(_LOCK, {"thread": thread_id}).first()) is None:
            connection.execute(db.insert_missing(threads), {**blank, "updated_at": 0})
        if thread.owner != owner:
            raise NotFoundError(f"Thread {thread_id} is someone else's. Choose another thread id.")
        if key and (known := _keyed_run(connection, thread_id, key, digest)):
            return known
        run_id = _as_reply(connection, thread_id, text, confirms) if confirms else None
        if run_id is None:
            run_id = new_id("run_")
            row = {"id": run_id, "thread_id": thread_id, "number": thread.run_count + 1}
            row |= {"input": text, "context": context, "spec": spec.model_dump(), **_QUEUED}
            now = db.now_after(thread.updated_at)
            connection.execute(runs.insert().values(created_at=now), row)
            counted = threads.update().values(run_count=row["number"], updated_at=now)
            connection.execute(counted.where(threads.c.id == thread_id))
        if key:
            row = {"thread_id": thread_id, "key": key, "digest": digest, "run_id": run_id}
            connection.execute(request_keys.insert(), row)
        return run_id


def decide(db: Database, thread_id: str, decisions: Decisions, check_edit: CheckEdit) -> str:
    """Record a person's decisions, all or none, and queue the run again. Return its id."""
    with db.write() as connection:
        _lock(connection, thread_id)
        run, waiting = _waiting(connection, thread_id)
        verdicts = decisions.by_id()
        wrong = [call_id for call_id in verdicts if call_id not in waiting]
        if wrong or run is None:
            listed = "".join(f"\n  {_describe(call)}" for call in waiting.values())
            cure = f"These do:{listed}" if listed else "Nothing does."
            named = brief(", ".join(wrong) or "that id", 200)
            raise UsageError(f"No call {named} waits for a decision on thread {thread_id}. {cure}")
        for call_id, verdict in verdicts.items():
            call, edit = waiting[call_id], decisions.edit.get(call_id)
            _apply(call, verdict, None if edit is None else check_edit(call.tool, edit))
        edits = dict(decisions.edit)
        tape.add(connection, run.id, [tape.entry("decision", verdicts=verdicts, edits=edits)])
        _requeue(connection, run, [waiting[call_id] for call_id in verdicts])
        return run.id


def ask_cancel(db: Database, thread_id: str, run_id: str | None = None) -> list[str]:
    """Ask one run, or all that are open, to stop. One that has not started ends here."""
    with db.write() as connection:
        _lock(connection, thread_id)
        chosen = [run for run in open_runs(connection, thread_id) if run_id in (None, run.id)]
        for run in chosen:
            changes: dict[str, Any] = {"cancel_asked": True}
            if run.status == "queued" and run.last_event == 0:
                ending = Ending(status="cancelled", answer="Cancelled before it started.")
                changes |= journal.ending_columns(ending, is_open=False)
            connection.execute(runs.update().where(runs.c.id == run.id), changes)
        return [run.id for run in chosen]


_QUEUED: dict[str, Any] = {
    "status": "queued",
    "is_open": True,
    "cancel_asked": False,
    "takeovers": 0,
    "last_event": 0,
    "progress": Progress().model_dump(),
    "answer": "",
    "ending": {},
}
_LOCK = sa.select(threads).where(threads.c.id == sa.bindparam("thread")).with_for_update()


def _check_id(what: str, given: object) -> None:
    if not (isinstance(given, str) and given.isprintable() and 0 < len(given) <= MAX_ID_CHARS):
        raise UsageError(f"{what} must be 1 to {MAX_ID_CHARS} printable characters.")


def _checked(text: str, context: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The message is empty. Give it some text.")
    if len(text) > MAX_MESSAGE_CHARS:
        raise UsageError(f"A message can have {MAX_MESSAGE_CHARS:,} characters. Shorten it.")
    try:
        return storable(text), storable_json(context)
    except ValueError as error:
        raise UsageError(f"The context is stored, so it must be JSON data: {error}.") from None


def _lock(connection: sa.Connection, thread_id: str) -> Any:
    thread = connection.execute(_LOCK, {"thread": storable(thread_id)}).first()
    if thread is None:
        raise missing(thread_id)
    return thread


def _keyed_run(connection: sa.Connection, thread_id: str, key: str, digest: str) -> str | None:
    same = (request_keys.c.thread_id == thread_id) & (request_keys.c.key == key)
    known = connection.execute(sa.select(request_keys).where(same)).first()
    if known and known.digest != digest:
        raise UsageError("That idempotency key was used for another message. Use a new key.")
    return known.run_id if known else None


def _waiting(connection: sa.Connection, thread_id: str) -> tuple[RunRecord | None, dict[str, Call]]:
    """The thread's oldest open run, if it waits, and the calls that it waits on."""
    for run in open_runs(connection, thread_id, limit=1):
        if not run.is_active:
            ledger = history.calls_of(connection, [run.id])[run.id]
            return run, {call.id: call for call in ledger.values() if call.waits}
    return None, {}


def _as_reply(
    connection: sa.Connection, thread_id: str, text: str, confirms: Confirms
) -> str | None:
    """If the message is a yes or a no to the waiting run, make it that run's decision."""
    run, waiting = _waiting(connection, thread_id)
    asked = list(waiting.values())
    if run is None or run.cancel_asked or any(call.state == "unknown" for call in asked):
        return None
    agreed = confirms(text, asked)
    if agreed is None or len(open_runs(connection, thread_id, limit=2)) > 1:
        return None
    for call in asked:
        _apply(call, "approve" if agreed else "reject", None)
    length = connection.scalar(sa.select(sa.func.count()).where(messages.c.run_id == run.id))
    row = {"run_id": run.id, "position": length, "scope": "", **history.encode(HumanMessage(text))}
    connection.execute(messages.insert(), row)
    tape.add(connection, run.id, [tape.entry("message", text=text)])
    _requeue(connection, run, asked)
    return run.id


def _apply(call: Call, verdict: str, edit: dict[str, Any] | None) -> None:
    match call.state, verdict:
        case ("approval", "approve") | ("unknown", "retry"):
            call.settle("approved", "")
        case "approval", "reject":
            call.settle("rejected", "Not run: a person rejected it. Do not ask for it again.")
        case "unknown", "done":
            call.settle("done", "A person confirmed that this was done. Its result was lost.")
        case "unknown", "reject":
            call.settle("dropped", "It was cut off, and a person chose not to try it again.")
        case _:
            raise UsageError(f"Cannot {verdict} this call: {_describe(call)}")
    if edit is not None and edit != call.final_args:
        call.edited = edit
        call.remark = (
            f"A person changed this call to {call_text(call.tool, edit)}. "
            "Do not ask for the original again."
        )


def _describe(call: Call) -> str:
    choices = "approve or reject" if call.state == "approval" else "done, retry or reject"
    return f"{call.id} {brief(call_text(call.tool, call.final_args), 200)} takes {choices}"


def _requeue(connection: sa.Connection, run: RunRecord, decided: Sequence[Call]) -> None:
    journal.update_calls(connection, run.id, decided)
    events = [call.finished() for call in decided if call.has_result]
    # A cancelled run goes on only to carry out the decision: `progress.stop` then ends it.
    cancel_asked = run.cancel_asked and run.status != "cancelled"
    changes = {"status": "queued", "answer": "", "ending": {}, "cancel_asked": cancel_asked}
    changes["last_event"] = journal.add_events(connection, run, events)
    connection.execute(runs.update().where(runs.c.id == run.id), changes)
