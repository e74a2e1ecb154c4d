"""A strict scripted model."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from loopcap.models.native import NativeModel

Reply = str | ToolCall | list[ToolCall] | AIMessage | Exception


def call(tool: str, /, **args: Any) -> ToolCall:
    """A reply that calls a tool. A list of these calls several in one turn."""
    return ToolCall(name=tool, args=args, id=None, type="tool_call")


class ScriptedModel(NativeModel):
    """Gives its replies in order. A reply is a text, a `call`, a list of calls, an AIMessage,
    an exception to raise, or a function from the prompt to one of those.

    It fails the test when it is asked once too often, when a prompt has a call without exactly
    one result, and, used with `with`, when replies are left over.
    """

    replies: list[Any]
    prompts: list[list[BaseMessage]] = Field(default_factory=list)

    def __init__(self, *replies: Reply | Callable[[list[BaseMessage]], Reply]) -> None:
        super().__init__(replies=list(replies))  # type: ignore[call-arg]

    def __enter__(self) -> "ScriptedModel":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and (unused := self.replies[len(self.prompts) :]):
            raise AssertionError(f"The model was never asked for these replies: {unused}")

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        check_history(messages)
        self.prompts.append(messages)
        if len(self.prompts) > len(self.replies):
            raise AssertionError(
                f"The script has no reply {len(self.prompts)}, to: {messages[-1]!r}"
            )
        reply = self.replies[len(self.prompts) - 1]
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, dict | list):
            reply = AIMessage("", tool_calls=reply if isinstance(reply, list) else [reply])
        message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        return ChatResult(generations=[ChatGeneration(message=message)])


def check_history(messages: Sequence[BaseMessage]) -> None:
    """Fail as a provider would, unless each call is followed by exactly one result."""
    unanswered: list[str | None] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in unanswered:
                raise AssertionError(f"The result {message.tool_call_id} answers no call.")
            unanswered.remove(message.tool_call_id)
        elif unanswered:
            break
        elif isinstance(message, AIMessage):
            unanswered = [asked["id"] for asked in message.tool_calls]
    if unanswered:
        raise AssertionError(f"These calls have no result: {unanswered}")
