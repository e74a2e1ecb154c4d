"""How a run ended, and the work that it did."""

from datetime import datetime
from typing import Any, Generic, Literal

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

Output = TypeVar("Output", default=Any)

Status = Literal[
    "answered", "waiting", "escalated", "stopped", "cancelled", "failed", "queued", "running"
]


class Usage(BaseModel):
    """What a run has spent. `cost_usd` is None when the model's price is unknown."""

    cycles: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    seconds: float = 0


class Evidence(BaseModel):
    """A tool call that ran, with its whole result."""

    id: str
    tool: str
    args: dict[str, Any]
    result: str
    ok: bool
    code: str | None = None  # set if loopcap wrote the result, or to why a sub-agent stopped
    parent: str | None = None  # the call to the sub-agent that made this one


class Pending(BaseModel):
    """A call that needs a person: to approve it, answer it, or say whether it happened."""

    id: str
    kind: Literal["approval", "question", "unknown"]
    tool: str
    args: dict[str, Any]


class Decision(BaseModel):
    """What a person decided about a pending call."""

    id: str
    tool: str
    verdict: Literal["approve", "reject", "answer", "done", "retry"]
    by: str | None = None
    at: datetime
    said: Any = None  # the answer, or the reason for a rejection
    edit: dict[str, Any] | None = None
    question: Any = None


class Step(BaseModel):
    """One step of a plan: a tool call, a value to compute, or else a sentence."""

    number: int
    text: str
    tool: str | None = None
    args: dict[str, Any] = {}
    status: Literal["todo", "done", "failed", "skipped"] = "todo"
    result: str | None = None  # or why it was skipped
    condition: str | None = None  # it runs only if this holds
    for_each: str | None = None  # a copy of it runs for each item of this result
    compute: str | None = None


class Ticket(BaseModel):
    """A hand-off to a person. It may carry further fields."""

    model_config = ConfigDict(extra="allow")

    id: str
    summary: str


class Ending(BaseModel):
    """The part of an outcome that a graph decides."""

    status: Status
    reason: str | None = None
    answer: str
    output: Any = None
    unverified: list[str] = []
    ticket: Ticket | None = None


class Outcome(Ending, Generic[Output]):
    """Why a run ended or waits, its answer, and the evidence for that answer."""

    output: Output | None = None
    run_id: str
    thread_id: str
    input: str
    evidence: list[Evidence] = []
    pending: list[Pending] = []
    decisions: list[Decision] = []
    plan: list[Step] | None = None
    usage: Usage = Usage()


class Thread(BaseModel):
    """A conversation, with the status and the start of the message of its last run."""

    thread_id: str
    agent: str
    owner: str | None
    runs: int
    updated_at: datetime
    status: Status
    input: str
