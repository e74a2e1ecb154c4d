"""Notes: what the runtime says to the model. They take the user's role but are not requests."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

GIVE_UP = "CANNOT_FINISH"
LAST_TURN = (
    "This is your last turn, so call no tools. Answer from what you have found. "
    f"If you cannot, reply with only {GIVE_UP}."
)
REPEATED = "You have done exactly this before. Do something else, or answer."
READ_RESULT = "read_result"


def note(content: str | list[Any], repeats: bool = False) -> HumanMessage:
    """Make a note. One that `repeats` says what the model has been told before."""
    return HumanMessage(content, response_metadata={"note": True, "repeats": repeats})


def is_note(message: BaseMessage) -> bool:
    return "note" in message.response_metadata


def is_request(message: BaseMessage) -> bool:
    return message.type == "human" and not is_note(message)


def request_index(messages: Sequence[BaseMessage]) -> int:
    """The position of the user's latest message, or 0 when there is none."""
    return next((i for i in range(len(messages) - 1, -1, -1) if is_request(messages[i])), 0)


def conversation(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Requests and answers only: some providers refuse old calls when no tools are listed."""
    return [m for m in messages if is_request(m) or (m.type == "ai" and not vars(m)["tool_calls"])]
