"""The events of a run. One stream feeds `Agent.stream`, the terminal and the server."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from loopcap.outcome import Outcome, Step


class Located(BaseModel):
    """Where in a run an event happened."""

    parent: str | None = None  # the id of the call to the sub-agent that caused it
    node: str | None = None  # of a user's own graph; in a subgraph, `outer/inner`


class RunStarted(BaseModel):
    """A run starts, or goes on after a pause or a crash."""

    type: Literal["run_started"] = "run_started"
    run_id: str
    thread_id: str


class NodeStarted(Located):
    """A node of a user's own graph begins. It begins again after a pause or a crash."""

    type: Literal["node_started"] = "node_started"


class ModelCalled(Located):
    """A cycle begins."""

    type: Literal["model_called"] = "model_called"
    model: str
    cycle: int


class TextDelta(BaseModel):
    """A piece of text as the model writes it. It is a draft, and is not stored."""

    type: Literal["text_delta"] = "text_delta"
    text: str


class Thought(Located):
    """What the model said beside its tool calls."""

    type: Literal["thought"] = "thought"
    text: str


class ToolCalled(Located):
    """A call was asked for."""

    type: Literal["tool_called"] = "tool_called"
    id: str
    tool: str
    args: dict[str, Any]


class ToolFinished(Located):
    """A call has its result. `preview` is the start of it; the outcome holds it whole."""

    type: Literal["tool_finished"] = "tool_finished"
    id: str
    tool: str
    ok: bool
    preview: str


class PlanMade(Located):
    """A planner has a first or a new plan."""

    type: Literal["plan_made"] = "plan_made"
    steps: list[Step]


class StepFinished(Located):
    """A step of the plan was carried out and checked."""

    type: Literal["step_finished"] = "step_finished"
    step: Step


class Notice(Located):
    """Something that the runtime handled: a retry, a mistake, a cut in the history."""

    type: Literal["notice"] = "notice"
    text: str


class RunEnded(BaseModel):
    """The last event of a stream. A waiting run ends its stream too."""

    type: Literal["run_ended"] = "run_ended"
    outcome: Outcome


Event = Annotated[
    RunStarted
    | NodeStarted
    | ModelCalled
    | TextDelta
    | Thought
    | ToolCalled
    | ToolFinished
    | PlanMade
    | StepFinished
    | Notice
    | RunEnded,
    Field(discriminator="type"),
]
Listener = Callable[[Event], None]
