"""Making a thread whole after a run that did not finish, before its next message."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from loopcap.graphs.own.memory import Memory
from loopcap.graphs.own.tool_calls import message_for
from loopcap.store.records import Call


def mend(memory: Memory, ledger: Mapping[str, Call], answer: str) -> None:
    """Give each open call the result that it really had, and end with what the user was told."""
    notes = [note for note in memory.notes() if note.get("call") in ledger]
    calls = {note["their_id"]: ledger[note["call"]] for note in notes}
    nameless = [ledger[note["call"]] for note in notes if not note["their_id"]]

    def result(asked: ToolCall) -> ToolMessage:
        alike = (c for c in nameless if (c.tool, c.args) == (asked["name"], asked["args"]))
        unseen = Call(asked["name"], {}, "closed", "The run stopped before this had a result.")
        return message_for(calls.get(asked["id"]) or next(alike, unseen), asked["id"] or "")

    def whole(key: str, messages: list[Any]) -> list[Any]:
        asking = [index for index, message in enumerate(messages) if isinstance(message, AIMessage)]
        if asking:
            end = start = asking[-1] + 1
            while end < len(messages) and _answers(messages[end]):
                end += 1
            answered = set(map(_answers, messages[start:end]))
            asked = messages[start - 1].tool_calls
            messages[end:end] = [result(call) for call in asked if call["id"] not in answered]
        return [*messages, AIMessage(answer)] if key == "messages" else messages

    memory.change_messages(whole)


def _answers(message: Any) -> str | None:
    """Return the id of the call that a message answers. Some reducers leave it a dict."""
    fields = message if isinstance(message, dict) else getattr(message, "__dict__", {})
    return fields.get("tool_call_id")
