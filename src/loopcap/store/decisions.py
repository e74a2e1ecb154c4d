"""A person's decisions on the calls that wait: checking them, and writing them to the ledger."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from loopcap.errors import UsageError
from loopcap.store import history, journal, tape, threads
from loopcap.store.database import Database
from loopcap.store.records import Call, RunRecord
from loopcap.store.schema import runs
from loopcap.text import brief, call_text, storable, storable_json

MAX_ANSWER_CHARS = 1_000_000
_CHOICES = {
    "approval": "approve or reject",
    "question": "an answer or reject",
    "unknown": "done, retry or reject",
}

# Takes the ledger, a call of it and other arguments. Returns them as they are to be stored.
CheckEdit = Callable[[Mapping[str, Call], Call, dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Decisions:
    approve: Sequence[str] = ()
    reject: Sequence[str] | Mapping[str, str] = ()  # ids, or a reason for each
    done: Sequence[str] = ()
    retry: Sequence[str] = ()
    edit: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    answers: Mapping[str, Any] = field(default_factory=dict)
    by: str | None = None

    @classmethod
    def of(
        cls,
        approve: Sequence[str] = (),
        reject: Sequence[str] | Mapping[str, str] = (),
        done: Sequence[str] = (),
        retry: Sequence[str] = (),
        edit: Mapping[str, dict[str, Any]] | None = None,
        answers: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> "Decisions":
        """Take one id wherever a list of them may stand."""
        if not all(isinstance(given or {}, Mapping) for given in (edit, answers)):
            raise UsageError("Give `edit` and `answers` as a dict, with a call's id as each key.")
        lists: list[Any] = [
            [x] if isinstance(x, str) else x for x in (approve, reject, done, retry)
        ]
        return cls(lists[0], lists[1], lists[2], lists[3], edit or {}, answers or {}, by)

    @property
    def reasons(self) -> Mapping[str, str]:
        return self.reject if isinstance(self.reject, Mapping) else {}

    def by_id(self) -> dict[str, str]:
        verdicts: dict[str, str] = {}
        named = {"approve": [*self.approve, *self.edit], "answer": self.answers}
        named |= {"reject": self.reject, "done": self.done, "retry": self.retry}
        for verdict, ids in named.items():
            for call_id in ids:
                if verdicts.setdefault(call_id, verdict) != verdict:
                    raise UsageError(f"{call_id} has two decisions. Give it one.")
        return verdicts


def decide(db: Database, thread_id: str, decisions: Decisions, check_edit: CheckEdit) -> str:
    """Record a person's decisions, all or none, and queue the run again. Return its id."""
    verdicts = decisions.by_id()
    edits = {}
    if decisions.edit:  # Before the lock, since checking runs the user's validators.
        with db.read() as connection:
            _, ledger = waiting_run(connection, thread_id)
        for call_id, args in decisions.edit.items():
            if call_id in ledger and ledger[call_id].waits:
                edits[call_id] = check_edit(ledger, ledger[call_id], args)
    with db.write() as connection:
        threads.lock(connection, thread_id)
        run, ledger = waiting_run(connection, thread_id)
        waiting = {call.id: call for call in ledger.values() if call.waits}
        wrong = [call_id for call_id in verdicts if call_id not in waiting]
        wrong += [call_id for call_id in decisions.edit if call_id not in (*edits, *wrong)]
        if wrong or run is None:
            listed = "".join(f"\n  {_describe(call)}" for call in waiting.values())
            cure = f"These do:{listed}" if listed else "Nothing does."
            named = brief(", ".join(wrong) or "that id", 200)
            raise UsageError(f"No call {named} waits for a decision on thread {thread_id}. {cure}")
        for call_id, verdict in verdicts.items():
            said = decisions.answers.get(call_id, decisions.reasons.get(call_id))
            apply(waiting[call_id], verdict, decisions.by, said, edits.get(call_id))
        said = {"answers": dict(decisions.answers), "reasons": dict(decisions.reasons)}
        entry = tape.entry("decision", verdicts=verdicts, edits=edits, by=decisions.by, **said)
        tape.add(connection, run.id, [entry])
        if decisions.retry:
            run.progress.clock_from = run.progress.usage.seconds
        requeue(connection, run, [waiting[call_id] for call_id in verdicts])
        return run.id


def waiting_run(
    connection: sa.Connection, thread_id: str
) -> tuple[RunRecord | None, dict[str, Call]]:
    """Return the thread's oldest open run, if it waits, and its ledger."""
    for run in threads.open_runs(connection, thread_id, limit=1):
        if not run.is_active:
            return run, history.calls_of(connection, [run.id])[run.id]
    return None, {}


def apply(
    call: Call, verdict: str, by: str | None, said: Any = None, edit: dict[str, Any] | None = None
) -> None:
    """Change a waiting call as a verdict says. `said` is an answer, or a rejection's reason."""
    said, text = _checked(said)
    asked = {"question": call.pending().args["question"]} if call.state == "question" else {}
    match call.state, verdict:
        case ("approval", "approve") | ("unknown", "retry"):
            call.settle("approved", "")
        case "approval" | "question", "reject":
            call.settle_as("rejected", f"They said: {text.rstrip('.')}. " if said else "")
        case "question", "answer":
            call.settle_as("answered", text or "(empty)")
        case "unknown", "done":
            call.settle_as("confirmed")
        case "unknown", "reject":
            call.settle_as("dropped")
        case _:
            raise UsageError(f"Cannot {verdict} this call: {_describe(call)}")
    if edit == call.final_args:
        edit = None
    if edit is not None:
        call.edited = edit
        call.remark = (
            f"A person changed this call to {call_text(call.tool, edit)}. "
            "Do not ask for the original again."
        )
    at, who = datetime.now(UTC).isoformat(), by and brief(storable(str(by)), 200)
    made = {"verdict": verdict, "by": who, "at": at, "said": said, "edit": edit}
    call.decisions.append(made | asked)


def requeue(connection: sa.Connection, run: RunRecord, decided: Sequence[Call]) -> None:
    run.progress.stop_waiting()
    threads.touch(connection, run.thread_id)
    journal.update_calls(connection, run.id, decided)
    events = [call.finished() for call in decided if call.has_result]
    changes = {
        "status": "queued",
        "answer": "",
        "ending": {},
        # A cancelled run goes on only to carry out the decision: `progress.stop` then ends it.
        "cancel_asked": run.cancel_asked and run.status != "cancelled",
        "takeovers": 0,
        "progress": run.progress.model_dump(),
        "last_event": journal.add_events(connection, run, events),
    }
    connection.execute(runs.update().where(runs.c.id == run.id), changes)


def _checked(said: Any) -> tuple[Any, str]:
    try:
        said = storable_json(said)
    except ValueError as error:
        raise UsageError(f"An answer is stored, so it must be JSON data: {error}.") from None
    text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    if len(text) > MAX_ANSWER_CHARS:
        raise UsageError(f"An answer can have {MAX_ANSWER_CHARS:,} characters. Shorten it.")
    return said, text


def _describe(call: Call) -> str:
    named = brief(call_text(call.tool, call.final_args), 200)
    return f"{call.id} {named} takes {_CHOICES[call.state]}"
