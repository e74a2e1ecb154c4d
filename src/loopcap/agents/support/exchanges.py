"""A thread as exchanges, each a customer's message and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.agents.support.tools import ACTIONS
from loopcap.flow import is_request

Asked = tuple[str, dict[str, Any]]  # a tool's name, and its arguments


@dataclass(frozen=True)
class Made:
    """A call with its result. `state` and `code` are the ledger's."""

    id: str
    tool: str
    args: dict[str, Any]
    result: str
    state: str
    code: str = ""

    @property
    def is_unanswered_offer(self) -> bool:
        return self.tool in ACTIONS and (self.state, self.code) == ("closed", "stopped")

    @property
    def is_decided(self) -> bool:
        return self.tool in ACTIONS and self.state in ("done", "rejected")


@dataclass
class Exchange:
    request: str
    calls: list[Made] = field(default_factory=list)
    answer: str = ""

    @property
    def offer(self) -> list[Asked]:
        """The actions that were offered, if another message came in place of a yes or a no."""
        return [(call.tool, call.args) for call in self.calls if call.is_unanswered_offer]

    @property
    def results(self) -> set[str]:
        return {call.result for call in self.calls}


def split(messages: Sequence[BaseMessage]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    arguments: dict[str | None, dict[str, Any]] = {}
    is_over = True
    for message in messages:
        # A yes or a no comes before the answer, and belongs to the exchange that asked for it.
        if is_request(message) and (is_over or not exchanges[-1].calls):
            exchanges.append(Exchange(message.text))
            is_over = False
        elif exchanges and isinstance(message, ToolMessage):
            exchanges[-1].calls.append(_made(message, arguments.get(message.tool_call_id, {})))
        elif exchanges and isinstance(message, AIMessage):
            arguments |= {call["id"]: call["args"] for call in message.tool_calls}
            is_over = not message.tool_calls
            exchanges[-1].answer = message.text if is_over else ""
    return exchanges or [Exchange("")]


def _made(message: ToolMessage, args: dict[str, Any]) -> Made:
    marks = message.response_metadata
    result = message.text.removesuffix(f"\n\n{marks.get('remark')}")
    state, code = marks.get("state", "done"), marks.get("code", "")
    return Made(message.tool_call_id, message.name or "", args, result, state, code)
