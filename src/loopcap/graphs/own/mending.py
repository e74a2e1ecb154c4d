"""Making a thread whole after a run that did not finish, before its next message."""

from collections.abc import Mapping

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.graphs.own.memory import Memory
from loopcap.graphs.own.tool_calls import message_for
from loopcap.store.records import Call


def mend(memory: Memory, ledger: Mapping[str, Call], answer: str) -> None:
    """Give each open call the result that it really had, and end with what the user was told."""
    calls = {n["their_id"]: ledger[n["call"]] for n in memory.notes() if n.get("call") in ledger}

    def result(their_id: str, name: str) -> ToolMessage:
        never_ran = Call(name, {}, "closed", "Not run: the run stopped first.")
        return message_for(calls.get(their_id, never_ran), their_id)

    def whole(key: str, messages: list[BaseMessage]) -> list[BaseMessage]:
        asking = [index for index, message in enumerate(messages) if isinstance(message, AIMessage)]
        if asking:
            end = start = asking[-1] + 1
            while end < len(messages) and isinstance(messages[end], ToolMessage):
                end += 1
            answered = {getattr(message, "tool_call_id", "") for message in messages[start:end]}
            asked = getattr(messages[start - 1], "tool_calls", ())
            messages[end:end] = [
                result(c["id"], c["name"]) for c in asked if c["id"] not in answered
            ]
        return [*messages, AIMessage(answer)] if key == "messages" else messages

    memory.change_messages(whole)
