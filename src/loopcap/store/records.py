"""The plain data that the store holds for a run."""

import secrets
import string
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import ToolMessage
from pydantic import BaseModel

from loopcap.events import ToolFinished
from loopcap.outcome import Evidence, Pending, Status, Step, Usage

PREVIEW_CHARS = 400

CallState = Literal[
    "asked",  # by the model; nothing has happened yet
    "approval",  # waits for a person's yes
    "approved",
    "running",  # the intent to act is on disk
    "unknown",  # waits for a person to say whether it happened
    "done",
    "failed",  # it ran, and nothing happened
    "dropped",  # it was unknown, and will not be tried again
    "rejected",  # by a person, before it ran
    "closed",  # by the runtime, before it ran
]


def new_id(prefix: str, length: int = 12) -> str:
    alphabet = string.ascii_lowercase + string.digits
    return prefix + "".join(secrets.choice(alphabet) for _ in range(length))


@dataclass
class Call:
    """One row of the ledger: a tool call and its one result."""

    # Nine letters and digits is the only form of id that every provider takes.
    id: str = field(default_factory=lambda: new_id("c", 8), kw_only=True)
    tool: str
    args: dict[str, Any]
    state: CallState = "asked"
    result: str = ""
    edited: dict[str, Any] | None = None  # what runs in place of `args`
    remark: str = ""  # said to the model after the result
    position: int = 0

    @property
    def final_args(self) -> dict[str, Any]:
        return self.args if self.edited is None else self.edited

    @property
    def has_result(self) -> bool:
        return self.state in ("done", "failed", "dropped", "rejected", "closed")

    @property
    def waits(self) -> bool:
        return self.state in ("approval", "unknown")

    @property
    def ran(self) -> bool:
        return self.state in ("done", "failed", "dropped", "unknown")

    def settle(self, state: CallState, result: str) -> None:
        self.state, self.result = state, result

    def message(self) -> ToolMessage:
        return ToolMessage(
            f"{self.result}\n\n{self.remark}" if self.remark else self.result,
            name=self.tool,
            tool_call_id=self.id,
            status="success" if self.state == "done" else "error",
            response_metadata={"state": self.state, "remark": self.remark},
        )

    def finished(self) -> ToolFinished:
        preview = self.result[:PREVIEW_CHARS] + "…" * (len(self.result) > PREVIEW_CHARS)
        return ToolFinished(id=self.id, tool=self.tool, ok=self.state == "done", preview=preview)

    def evidence(self) -> Evidence:
        ok = self.state == "done"
        return Evidence(id=self.id, tool=self.tool, args=self.final_args, result=self.result, ok=ok)

    def pending(self) -> Pending:
        kind: Literal["approval", "unknown"] = "unknown" if self.state == "unknown" else "approval"
        return Pending(id=self.id, kind=kind, tool=self.tool, args=self.final_args)


class Progress(BaseModel):
    """The counters of a run, saved with each step."""

    usage: Usage = Usage()
    stop: str | None = None  # the reason, once it is decided that the run goes no further
    detail: str = ""
    plan: list[Step] | None = None
    memo: dict[str, Any] = {}  # whatever else a graph must remember through a crash


class Spec(BaseModel):
    """What another process needs to go on with a run. It never holds a key."""

    name: str
    source: str | None = None  # a ready agent's name, or FILE.py:NAME
    options: dict[str, Any] = {}  # the arguments of a ready agent
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    price: tuple[float, float] | None = None
    mcp: str | None = None  # the path of an MCP configuration
    budget: dict[str, Any] = {}
    limits: dict[str, Any] = {}  # the part of the budget that options set, not the agent
    small: bool = False  # ready agents decide more in code for a small model


@dataclass
class RunRecord:
    id: str
    thread_id: str
    number: int
    status: Status
    is_open: bool  # it has work left, or a call that waits for a person
    cancel_asked: bool
    takeovers: int  # since it last made a step
    last_event: int
    created_at: float
    progress: Progress
    spec: Spec
    context: dict[str, Any]
    input: str
    answer: str
    ending: dict[str, Any]

    @classmethod
    def of(cls, row: Any) -> "RunRecord":
        parsed = {"progress": Progress(**row.progress), "spec": Spec(**row.spec)}
        return cls(**{**row._mapping, **parsed})

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")
