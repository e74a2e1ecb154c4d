"""The plain data that the store holds for a run."""

import secrets
import string
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import BaseModel, model_validator

from loopcap.events import ToolFinished
from loopcap.notes import REPEATED, note
from loopcap.outcome import Evidence, Pending, Status, Step, Ticket, Usage

PREVIEW_CHARS = 400

CallState = Literal[
    "asked",  # by the model; nothing has happened yet
    "approval",  # waits for a person's yes
    "question",  # waits for an answer, which will be its result
    "approved",
    "running",  # the intent to act is on disk
    "unknown",  # waits for a person to say whether it happened
    "done",
    "failed",  # it ran, and nothing happened
    "dropped",  # it was unknown, and will not be tried again
    "rejected",  # by a person, before it ran
    "closed",  # by the runtime, before it ran
]

# When the runtime writes a call's result, it stores a code. Code reads that, and never the words.
RESULTS: dict[str, tuple[CallState, str]] = {
    "budget": ("closed", "Not run: this run's budget is used up."),
    "time": ("closed", "Not run: this run's time is used up."),
    "stopped": ("closed", "Not run: the run stopped, because {}."),
    "unfinished": ("closed", "The run stopped before this sub-agent finished. It had run: {}"),
    "duplicate": ("closed", "Not run: the same action was already asked for in this run: {}"),
    "no_tool": ("closed", "Error: there is no tool {}. The tools are: {}."),
    "arguments": ("closed", "Error: wrong arguments for {}. {}"),
    "unattended": ("closed", "Not run: it needs a person, and nobody can be asked."),
    "rejected": ("rejected", "Not run: a person rejected it. {}Do not ask for it again."),
    "cut_off": (
        "unknown",
        "The run was interrupted during this action, so nobody knows whether it happened.",
    ),
    "dropped": ("dropped", "It was cut off, and a person chose not to try it again."),
    "confirmed": ("done", "A person confirmed that this was done. Its result was lost."),
    "withheld": ("done", "It was done, but a hook failed on its result, which is withheld."),
    "answered": ("done", "{}"),
    "none": ("done", "Done."),
    "empty": ("done", "(empty)"),
}
ACTIVE = ("queued", "running")  # a run's statuses
WAITS = ("approval", "question", "unknown")  # a call's states
RAN = ("done", "failed", "dropped", "unknown")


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
    parent: str = ""  # the call to the sub-agent that made this one
    code: str = ""  # a key of RESULTS, or why a sub-agent stopped; empty for a tool's own result
    repeats: bool = False  # it brought nothing new
    omitted: int = 0  # characters of the result that were left in the store
    decisions: list[dict[str, Any]] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)

    @property
    def final_args(self) -> dict[str, Any]:
        return self.args if self.edited is None else self.edited

    @property
    def has_result(self) -> bool:
        return self.state in ("done", "failed", "dropped", "rejected", "closed")

    @property
    def waits(self) -> bool:
        return self.state in WAITS

    @property
    def ran(self) -> bool:
        return self.state in RAN

    def settle(self, state: CallState, result: str, code: str = "") -> None:
        self.state, self.result, self.code = state, result, code

    def settle_as(self, code: str, *details: object) -> None:
        state, sentence = RESULTS[code]
        self.settle(state, sentence.format(*details), code)

    def message(self) -> ToolMessage:
        remark = self.remark
        if self.repeats and REPEATED not in remark:  # Format 0004 stored the warning as a remark.
            remark = f"{remark} {REPEATED}".strip()
        marks = {"state": self.state, "remark": remark, "code": self.code, "repeats": self.repeats}
        return ToolMessage(
            f"{self.result}\n\n{remark}" if remark else self.result,
            name=self.tool,
            tool_call_id=self.id,
            status="success" if self.state == "done" else "error",
            response_metadata={**marks, "omitted": self.omitted},
        )

    def finished(self) -> ToolFinished:
        preview = self.result[:PREVIEW_CHARS] + "…" * (len(self.result) > PREVIEW_CHARS)
        ok, parent = self.state == "done", self.parent or None
        return ToolFinished(id=self.id, tool=self.tool, ok=ok, preview=preview, parent=parent)

    def evidence(self) -> Evidence:
        return Evidence(
            id=self.id,
            tool=self.tool,
            args=self.final_args,
            result=self.result,
            ok=self.state == "done",
            code=self.code or None,
            parent=self.parent or None,
        )

    def pending(self) -> Pending:
        is_asked_by_tool = self.state == "question" and self.code != "interrupt"
        args = {"question": self.result} if is_asked_by_tool else self.final_args
        return Pending(id=self.id, kind=self.state, tool=self.tool, args=args)  # type: ignore[arg-type]


def results_of(turn: Sequence[Call]) -> list[BaseMessage]:
    """Return a turn's results as messages. Files follow in a note: few providers take them in
    a tool's message."""
    told: list[BaseMessage] = [call.message() for call in turn]
    for call in turn:
        if call.files:
            heading = {"type": "text", "text": f"The result of {call.tool} came with this."}
            told.append(note([heading, *call.files], call.repeats))
    return told


class Progress(BaseModel):
    """What a run saves with each step, besides its messages and its calls."""

    usage: Usage = Usage()
    stop: str | None = None  # the reason, once it is decided that the run goes no further
    detail: str = ""
    plan: list[Step] | None = None
    draft: str = ""  # text that was streamed before a cancel
    clock_from: float = 0  # a person's retry starts the time limit again
    waited: float = 0  # seconds, for people
    waiting_since: float | None = None
    escalated: bool = False
    ticket: Ticket | None = None
    states: dict[str, Any] = {}  # the typed states of graphs and hooks, by their class's name
    children: dict[str, "Progress"] = {}  # sub-agents, by the id of the call to each

    def stop_waiting(self) -> None:
        if self.waiting_since is not None:
            self.waited += max(time.time() - self.waiting_since, 0.001)
            self.waiting_since = None

    def with_children(self) -> list["Progress"]:
        return [self, *(each for child in self.children.values() for each in child.with_children())]

    @model_validator(mode="before")
    @classmethod
    def _from_format_0004(cls, data: Any) -> Any:
        """That format kept every graph's state in one `memo`. Each state takes its own keys."""
        if not (memo := isinstance(data, dict) and data.get("memo")):
            return data
        own = {name: memo[name] for name in ("draft", "escalated") if name in memo}
        states = dict.fromkeys(("PlanProgress", "ModelState", "DocsState", "SupportNotes"), memo)
        return {**data, **own, "states": states}


class Spec(BaseModel):
    """What another process needs to go on with a run. It never holds a key."""

    name: str
    is_named: bool = False  # if so, its threads are refused to agents of other names
    source: str | None = None  # a ready agent's name, or FILE.py:NAME
    options: dict[str, Any] = {}  # the arguments of a ready agent
    model: str | None = None
    model_settings: dict[str, Any] = {}  # for `load_model`
    base_url: str | None = None
    api_key_env: str | None = None
    price: tuple[float, float] | None = None
    mcp: str | None = None  # the path of an MCP configuration
    budget: dict[str, Any] = {}
    limits: dict[str, Any] = {}  # the part of the budget that options set, not the agent
    profile: dict[str, Any] = {}  # so that a replay switches on the same mechanisms

    @property
    def identity(self) -> str | None:
        return self.name if self.is_named else None

    @model_validator(mode="before")
    @classmethod
    def _from_format_0004(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("small"):
            return {**data, "profile": {"grammars": True, "needs_grounding": True}}
        return data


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
        return self.status in ACTIVE
