"""What the API says about runs and threads: all to the operator, and little to a customer."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from loopcap.agents.qa.loop import QaLoop
from loopcap.agents.support import tickets
from loopcap.agents.support.agent import SupportProgram
from loopcap.agents.support.tools import ACTIONS
from loopcap.graphs.program import Program
from loopcap.outcome import Outcome, Status
from loopcap.runtime import runner
from loopcap.server import queries
from loopcap.server.access import Visitor
from loopcap.server.refusals import missing
from loopcap.store import threads
from loopcap.store.database import Database
from loopcap.store.records import RunRecord

# The runtime's own words for these endings quote tool calls and errors.
_FOR_CUSTOMERS = {
    "queued": "One moment.",
    "running": "One moment.",
    "waiting": "A person on our team needs to check this first. Your message is saved.",
    "cancelled": "I stopped working on this.",
}
_FAULT = "Sorry, something went wrong on our side. Please try again."


class Run(Outcome):
    """A run's outcome, with its agent and its limits."""

    agent: str
    created_at: datetime
    budget: dict[str, int | float | None]
    asks_customer: bool  # it waits for a customer's yes or no


class CustomerRun(BaseModel):
    """A run as its customer sees it."""

    run_id: str
    thread_id: str
    input: str
    status: Status
    answer: str
    asks_customer: bool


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


class Thread(BaseModel):
    """While `open_ticket` is set, a person answers in place of the support agent."""

    thread_id: str
    agent: str
    customer_id: str | None
    open_ticket: str | None
    messages: list[Message]
    runs: list[Run] | list[CustomerRun]
    earlier_runs: int


class ThreadSummary(BaseModel):
    """A thread, with the status and the start of the message of its last run."""

    thread_id: str
    agent: str
    customer_id: str | None
    runs: int
    updated_at: datetime
    status: Status
    input: str


class ToolSummary(BaseModel):
    name: str
    description: str
    read_only: bool
    approval: bool


class Edge(BaseModel):
    source: str
    target: str
    conditional: bool


class AgentSummary(BaseModel):
    """An agent that `has_customers` needs a `customer_id` in its context."""

    name: str
    model: str
    has_customers: bool
    has_tests: bool
    sample: bool
    budget: dict[str, int | float | None]
    tools: list[ToolSummary]
    graph: list[Edge]


def agent_summary(program: Program) -> AgentSummary:
    loop = program.loop
    return AgentSummary(
        name=program.name,
        model=loop.model.name,
        has_customers=isinstance(program, SupportProgram),
        has_tests=isinstance(loop, QaLoop),
        sample=bool(program.options.get("sample")),
        budget=asdict(loop.budget),
        tools=[
            ToolSummary(
                name=tool.name,
                description=tool.description,
                read_only=tool.read_only,
                approval=bool(tool.approval),
            )
            for tool in loop.tools.values()
        ],
        graph=[
            Edge(source=edge.source, target=edge.target, conditional=edge.conditional)
            for edge in program.compiled.get_graph().edges
        ],
    )


def operator_run(record: RunRecord, outcome: Outcome) -> Run:
    return Run(
        **dict(outcome),
        agent=record.spec.name,
        created_at=moment(record.created_at),
        budget=record.spec.budget,
        asks_customer="customer_id" in record.context and _asks_customer(outcome),
    )


def customer_run(outcome: Outcome) -> CustomerRun:
    asks = _asks_customer(outcome)
    is_theirs = asks or outcome.status in ("answered", "escalated")
    return CustomerRun(
        **outcome.model_dump(include={"run_id", "thread_id", "input", "status"}),
        answer=outcome.answer if is_theirs else _FOR_CUSTOMERS.get(outcome.status, _FAULT),
        asks_customer=asks,
    )


def run(visitor: Visitor, record: RunRecord, outcome: Outcome) -> Run | CustomerRun:
    return operator_run(record, outcome) if visitor.is_operator else customer_run(outcome)


def current_run(db: Database, visitor: Visitor, record: RunRecord) -> Run | CustomerRun:
    return run(visitor, record, runner.outcome(db, record.thread_id, record.id))


def thread(db: Database, visitor: Visitor, thread_id: str, limit: int, up_to: int | None) -> Thread:
    with db.read() as connection:
        if (row := queries.thread(connection, thread_id)) is None:
            raise missing("thread", thread_id)
        last = min(up_to or row.run_count, row.run_count)
        first = max(last - limit, 0) + 1
        records = queries.runs_between(connection, thread_id, first, last)
        outcomes = threads.outcomes(connection, records)
        exchanges = [tickets.exchange(connection, r) if row.owner else None for r in records]
        said = [
            Message(role="operator", text=r.text, at=moment(r.created_at), author=r.author)
            for r in queries.replies_between(connection, thread_id, first, last)
        ]
        ticket = tickets.open_on(connection, thread_id)
        is_held = any(
            not oldest.is_active for oldest in threads.open_runs(connection, thread_id, 1)
        )
    runs: list[Any] = []
    for record, outcome, exchange in zip(records, outcomes, exchanges, strict=True):
        if is_held and record.status == "queued":
            now = runner.outcome(db, thread_id, record.id)
            outcome = now if now.status == "waiting" else outcome
        runs.append(run(visitor, record, outcome))
        said += _messages(record, runs[-1], exchange)
    return Thread(
        thread_id=thread_id,
        agent=row.agent,
        customer_id=row.owner,
        open_ticket=ticket.id if ticket else None,
        messages=sorted(said, key=lambda message: message.at),
        runs=runs,
        earlier_runs=first - 1,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _asks_customer(outcome: Outcome) -> bool:
    theirs = (call.kind == "approval" and call.tool in ACTIONS for call in outcome.pending)
    return outcome.status == "waiting" and all(theirs)


def _messages(
    record: RunRecord, shown: Run | CustomerRun, exchange: list[tickets.Message] | None
) -> list[Message]:
    """A support run's `exchange` also has its confirmations. Speakers take turns."""
    texts = [m.text for m in exchange] if exchange else [record.input, record.answer]
    is_reworded = shown.answer != record.answer and record.ending.get("reason") != "superseded"
    if is_reworded and shown.status not in ("queued", "running"):
        texts = [*(texts if len(texts) % 2 else texts[:-1]), shown.answer]
    at = moment(record.created_at)
    return [
        Message(role="agent" if turn % 2 else "user", text=text, at=at, run_id=record.id)
        for turn, text in enumerate(texts)
        if text
    ]
