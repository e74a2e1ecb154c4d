"""What the API says about runs and threads: all to the operator, and little to an end user."""

import json
import mimetypes
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from loopcap.graphs.serving import Serving
from loopcap.outcome import Outcome, Pending, Status
from loopcap.runtime import runner
from loopcap.server import queries
from loopcap.server.access import Visitor
from loopcap.server.refusals import missing
from loopcap.server.roster import Roster
from loopcap.store import helpdesk, threads
from loopcap.store.database import Database
from loopcap.store.records import ACTIVE, RunRecord

# The runtime's own words for these endings quote tool calls and errors.
_FOR_CUSTOMERS = {
    "queued": "One moment.",
    "running": "One moment.",
    "waiting": "A person on our team needs to check this first. Your message is saved.",
    "cancelled": "I stopped working on this.",
    "escalated": "I could not finish this, so I have passed it to a person on our team.",
    "stopped": "I could not finish this. Please try again, perhaps with less at once.",
}
_FAULT = "Sorry, something went wrong on our side. Please try again."


class Run(Outcome):
    """A run's outcome, with its agent, its limits and its context."""

    agent: str
    created_at: datetime
    budget: dict[str, int | float | None]
    context: dict[str, Any]
    waiting_since: datetime | None
    asks_customer: bool  # it waits for an end user's yes or no
    is_served: bool  # if not, a call can be rejected but cannot run


class Question(BaseModel):
    id: str
    text: str


class CustomerRun(BaseModel):
    """A run as its end user sees it. They answer `questions` with a decision."""

    run_id: str
    thread_id: str
    input: str
    status: Status
    answer: str
    asks_customer: bool
    questions: list[Question] = []


class Ended(BaseModel):
    type: Literal["run_ended"] = "run_ended"
    outcome: Run | CustomerRun


class Message(BaseModel):
    """An operator's message has an author. The others belong to a run."""

    role: Literal["user", "agent", "operator"]
    text: str
    at: datetime
    run_id: str | None = None
    author: str | None = None
    files: list[str] = []  # their names


class Thread(BaseModel):
    """While `open_ticket` is set, a person answers. `customer_id` is the `owner`."""

    thread_id: str
    agent: str
    owner: str | None
    customer_id: str | None
    trial: bool
    open_ticket: str | None
    messages: list[Message]
    runs: list[Run] | list[CustomerRun]
    earlier_runs: int


def operator_run(roster: Roster, record: RunRecord, outcome: Outcome) -> Run:
    since = record.progress.waiting_since if outcome.status == "waiting" else None
    return Run(
        **dict(outcome),
        agent=record.spec.name,
        created_at=moment(record.created_at),
        budget=record.spec.budget,
        context=record.context,
        waiting_since=moment(since) if since else None,
        asks_customer=_asks_customer(roster.serving(record.spec.name), outcome),
        is_served=roster.serves(record),
    )


def customer_run(serving: Serving, outcome: Outcome) -> CustomerRun:
    asks = _asks_customer(serving, outcome)
    questions = [
        Question(id=call.id, text=question_in(call.args))
        for call in outcome.pending
        if _is_theirs(serving, call)
    ]
    is_worded = outcome.status == "escalated" and serving.words_hand_offs
    answer = "\n\n".join(question.text for question in questions)
    if asks or is_worded or outcome.status == "answered":
        answer = outcome.answer
    return CustomerRun(
        **outcome.model_dump(include={"run_id", "thread_id", "input", "status"}),
        answer=answer or _FOR_CUSTOMERS.get(outcome.status, _FAULT),
        asks_customer=asks,
        questions=questions,
    )


def run(roster: Roster, visitor: Visitor, record: RunRecord, outcome: Outcome) -> Run | CustomerRun:
    if visitor.is_operator:
        return operator_run(roster, record, outcome)
    return customer_run(roster.serving(record.spec.name), outcome)


def current_run(
    db: Database, roster: Roster, visitor: Visitor, record: RunRecord, known: Outcome | None = None
) -> Run | CustomerRun:
    outcome = known or runner.outcome(db, record.thread_id, record.id)
    if outcome.status == "waiting":  # The record may be from before that.
        with db.read() as connection:
            record = threads.run_record(connection, record.id)
    return run(roster, visitor, record, outcome)


def thread(
    db: Database, roster: Roster, visitor: Visitor, thread_id: str, limit: int, up_to: int | None
) -> Thread:
    with db.read() as connection:
        if (row := threads.find(connection, thread_id)) is None:
            raise missing("thread", thread_id)
        serving, last = roster.serving(row.agent), min(up_to or row.run_count, row.run_count)
        first = max(last - limit, 0) + 1
        records = queries.runs_between(connection, thread_id, first, last)
        outcomes = threads.outcomes(connection, records)
        exchanges = [[m.text for m in serving.exchange(connection, r)] for r in records]
        files: dict[str, list[str]] = defaultdict(list)
        for run_id, kind, name in queries.files_of(connection, [r.id for r in records]):
            files[run_id].append(file_name(len(files[run_id]), kind, name))
        said = [
            Message(role="operator", text=r.text, at=moment(r.created_at), author=r.author)
            for r in queries.replies_between(connection, thread_id, first, last)
        ]
        ticket = helpdesk.open_on(connection, thread_id)
        is_held = any(
            not oldest.is_active for oldest in threads.open_runs(connection, thread_id, 1)
        )
    runs: list[Any] = []
    for record, outcome, texts in zip(records, outcomes, exchanges, strict=True):
        if is_held and record.status == "queued":
            now = runner.outcome(db, thread_id, record.id)
            outcome = now if now.status == "waiting" else outcome
        runs.append(run(roster, visitor, record, outcome))
        messages = _messages(record, serving, outcome, runs[-1], texts)
        messages[0].files = files[record.id]
        said += messages
    return Thread(
        thread_id=thread_id,
        agent=row.agent,
        owner=row.owner,
        customer_id=row.owner,
        trial=row.is_trial,
        open_ticket=ticket.id if ticket else None,
        messages=sorted(said, key=lambda message: message.at),
        runs=runs,
        earlier_runs=first - 1,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def file_name(number: int, mime_type: str | None, name: str | None) -> str:
    return name or f"file-{number + 1}{mimetypes.guess_extension(mime_type or '') or ''}"


def question_in(args: Mapping[str, Any]) -> str:
    """Word a question. One from a graph's `interrupt()` can be any data."""
    asked = args.get("question", args)
    return asked if isinstance(asked, str) else json.dumps(asked, ensure_ascii=False)


def _asks_customer(serving: Serving, outcome: Outcome) -> bool:
    theirs = (call.kind == "approval" and call.tool in serving.confirms for call in outcome.pending)
    return outcome.status == "waiting" and bool(outcome.pending) and all(theirs)


def _is_theirs(serving: Serving, call: Pending) -> bool:
    return call.kind == "question" and call.tool in serving.questions


def _messages(
    record: RunRecord,
    serving: Serving,
    outcome: Outcome,
    shown: Run | CustomerRun,
    texts: list[str],
) -> list[Message]:
    """Speakers take turns in `texts`, which may end with an answer."""
    texts, answer = (texts, "") if len(texts) % 2 else (texts[:-1], texts[-1])
    for made in outcome.decisions:
        if made.verdict == "answer" and made.tool in serving.questions:
            given = question_in({"question": made.said})
            texts = [*texts, question_in({"question": made.question}), given]
    is_reworded = shown.answer != record.answer and record.answer.endswith(answer)
    if outcome.reason == "held":  # A person will answer, so the agent does not say so each time.
        answer = ""
    elif is_reworded and shown.status not in ACTIVE:
        answer = shown.answer
    at = moment(record.created_at)
    return [
        Message(role="agent" if turn % 2 else "user", text=text, at=at, run_id=record.id)
        for turn, text in enumerate([*texts, answer])
        if text
    ]
