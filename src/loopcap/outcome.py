"""How a run ended, and the work that it did."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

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


class Pending(BaseModel):
    """A call that needs a person: to approve it, or to say whether it happened."""

    id: str
    kind: Literal["approval", "unknown"]
    tool: str
    args: dict[str, Any]


class Step(BaseModel):
    """One step of a plan: a tool call, or a sentence when `tool` is None."""

    number: int
    text: str
    tool: str | None = None
    args: dict[str, Any] = {}
    status: Literal["todo", "done", "failed"] = "todo"
    result: str | None = None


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


class Outcome(Ending):
    """Why a run ended or waits, its answer, and the evidence for that answer."""

    run_id: str
    thread_id: str
    input: str
    evidence: list[Evidence] = []
    pending: list[Pending] = []
    plan: list[Step] | None = None
    usage: Usage = Usage()
