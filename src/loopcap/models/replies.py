"""Reading a model's reply: its calls, its text, and its mistakes."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from loopcap.models.written_calls import is_written_call
from loopcap.store.records import Call
from loopcap.text import brief, storable, storable_json

_CUT_SHORT = ("length", "max_tokens", "model_context_window_exceeded", "max_output_tokens")
_CALL_BLOCKS = {"tool_use": "id", "tool_call": "id", "function_call": "call_id"}
_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
_JSON_START = re.compile(r"[\[{]")


def parse_arguments(written: object) -> dict[str, Any]:
    """Parse strictly: completing cut JSON once turned `item-1` into `item-`."""
    try:
        parsed = json.loads(written or "{}") if isinstance(written, str) else written
    except RecursionError:
        raise ValueError("they are nested too deeply") from None
    if parsed is not None and not isinstance(parsed, dict):
        raise ValueError("they must be a JSON object")
    return dict(storable_json(parsed or {}))


def json_values(text: str) -> Iterator[Any]:
    """The JSON objects and lists in a text, whatever prose or fences stand around them."""
    decoder, start = json.JSONDecoder(), 0
    for _ in range(50):
        if not (found := _JSON_START.search(text, start)):
            return
        try:
            value, start = decoder.raw_decode(text, found.start())
            yield storable_json(value)
        except json.JSONDecodeError as error:
            start = max(error.pos, found.end())  # Not into it: a part of cut JSON is no answer.
        except (ValueError, RecursionError):
            return


def text_of(reply: AIMessage) -> str:
    return storable(_THINKING.sub("", reply.text)).strip()


def calls_in(reply: AIMessage) -> tuple[list[Call], dict[Any, str]]:
    """The reply's calls under ids of our own, and those ids by the provider's."""
    asked = [
        (c["id"], c["name"], c["args"]) for c in (*reply.tool_calls, *reply.invalid_tool_calls)
    ]
    written = [raw for raw in reply.additional_kwargs.get("tool_calls") or [] if "function" in raw]
    if written and len(written) >= len(asked):
        asked = [(w.get("id"), *map(w["function"].get, ("name", "arguments"))) for w in written]
    calls: list[Call] = []
    ids: dict[Any, str] = {}
    for their_id, name, arguments in asked:
        call = Call(_plain_name(name), {})
        try:
            call.args = parse_arguments(arguments)
        except ValueError as error:
            said = brief(storable(str(arguments)), 200)
            call.settle("closed", f"Error: the arguments {said} are not valid JSON: {error}.")
        if _stop_reason(reply) in _CUT_SHORT:
            call.settle("closed", "Not run: your reply was cut off. Ask again, more briefly.")
        calls.append(call)
        ids.setdefault(their_id, call.id)
    return calls, ids


def with_calls(reply: AIMessage, calls: Sequence[Call], ids: dict[Any, str]) -> AIMessage:
    """The reply as the history keeps it. Thinking stays as it is: providers want it back."""
    content = storable_json(reply.content) if isinstance(reply.content, str) else []
    unused = {call.id for call in calls}
    for block in reply.content if isinstance(reply.content, list) else []:
        if isinstance(block, dict) and (key := _CALL_BLOCKS.get(block.get("type", ""))):
            if (ours := ids.get(block.get(key))) in unused:
                unused.remove(ours)
                # The arguments stand in `tool_calls`, which providers prefer to the block's.
                rest = {k: v for k, v in block.items() if k not in ("input", "args")}
                content.append({**storable_json(rest), key: ours})
        elif not isinstance(block, dict) or block.get("type") != "invalid_tool_call":
            content.append(storable_json(block))
    extra = reply.additional_kwargs
    closed = {call.id: [call.result, call.remark] for call in calls if call.has_result}
    return AIMessage(
        content,
        tool_calls=[{"id": call.id, "name": call.tool, "args": call.args} for call in calls],
        additional_kwargs=storable_json({k: v for k, v in extra.items() if "reasoning" in k}),
        response_metadata={"closed": closed} if closed else {},
        usage_metadata=reply.usage_metadata,
        id=reply.id,
    )


def mistake_in(
    reply: AIMessage, tools: Collection[str], prompt: Sequence[BaseMessage] = ()
) -> str | None:
    """What to tell the model about a reply that has no calls and is no answer either."""
    text, why = text_of(reply), _stop_reason(reply)
    if why == "tool_use_failed":
        return f"Your tool call was refused: {reply.response_metadata['error']} Try again."
    if why in _CUT_SHORT:
        return "Your reply was cut off. Answer again, more briefly."
    if why == "content_filter":
        return (
            "The provider's filter stopped your reply. Answer another way, or say that you cannot."
        )
    if why in ("pause_turn", "schema_enforcement_failed"):
        return "Your reply was not finished. Go on."
    if not text:
        return "Your reply was empty. Call a tool or answer."
    shown = (message.text for message in prompt if message.type in ("human", "tool"))
    if tools and is_written_call(text, tools, shown):
        return "You wrote a tool call as text, so nothing ran. Make a real tool call, or answer."
    return None


def _stop_reason(reply: AIMessage) -> str:
    marks = reply.response_metadata
    said = (marks.get(key) for key in ("finish_reason", "stop_reason", "done_reason"))
    incomplete = (marks.get("incomplete_details") or {}).get("reason")
    return str(next(filter(None, said), incomplete)).lower()


def _plain_name(name: object) -> str:
    """gpt-oss leaks control tokens into names, and providers refuse a history with odd ones."""
    bare = str(name or "").partition("<|")[0].strip().removeprefix("functions.")
    return re.sub(r"[^A-Za-z0-9_-]", "_", bare)[:64] or "unnamed"
