"""Reading and mending a run's messages."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.notes import REPEATED, note, request_index
from loopcap.outcome import Ending
from loopcap.runtime.run import Run
from loopcap.store.records import Call, results_of
from loopcap.text import brief

STALE_TURNS = 3
Messages = Sequence[BaseMessage]


def closing(
    run: Run, messages: Messages, ending: Ending, reply_id: str | None = None
) -> list[BaseMessage]:
    """Return the messages that end a run: results for calls that never ran, and the answer."""
    if ending.status == "waiting":
        return []
    marks = ending.model_dump(include={"status", "reason", "output", "unverified"})
    # By its id, LangGraph knows an answer that it has already streamed. A server may reuse one.
    is_new = reply_id and not run.journal and all(old.id != reply_id for old in messages)
    answer = AIMessage(ending.answer, response_metadata=marks, id=reply_id if is_new else None)
    return [*results_of(unfinished_calls(run, messages)), answer]


def unfinished_calls(run: Run, messages: Messages) -> list[Call]:
    """Return the calls of the last turn, if their results are not in the history yet."""
    asked = getattr(messages[-1], "tool_calls", ()) if messages else ()
    return [run.calls[call["id"]] for call in asked if call["id"] in run.calls]


def mended(messages: Messages) -> Messages:
    """Give a result to each call that a saver kept without one, after a crash or an interrupt."""
    answered = {getattr(message, "tool_call_id", None) for message in messages}
    whole: list[BaseMessage] = []
    for message in messages:
        whole.append(message)
        for asked in message.tool_calls if isinstance(message, AIMessage) else ():
            if asked["id"] not in answered:
                lost = "This call was interrupted. Nobody knows whether it happened."
                whole.append(ToolMessage(lost, tool_call_id=asked["id"], status="error"))
    return whole


def is_stuck(messages: Messages) -> bool:
    """Tell whether the last turns brought nothing but repeats."""
    stale = 0
    for message in reversed(messages):
        if message.type == "ai":
            stale += 1
        elif not message.response_metadata.get("repeats"):
            return False
        if stale == STALE_TURNS:
            return True
    return False


def correction(messages: Messages, said: str, mistake: str) -> list[BaseMessage]:
    again = any(m.content == mistake for m in messages[request_index(messages) :])
    told = note(f"{mistake} {REPEATED}" if again else mistake, again)
    return [AIMessage(brief(said, 500) or "(nothing)"), told]


def with_text(message: BaseMessage, text: str) -> BaseMessage:
    """Return the message with other words, and the same files."""
    blocks = [] if isinstance(message.content, str) else message.content
    files = [block for block in blocks if isinstance(block, dict) and block["type"] != "text"]
    content = [{"type": "text", "text": text}, *files] if files else text
    return message.model_copy(update={"content": content})
