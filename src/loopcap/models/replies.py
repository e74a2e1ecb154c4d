"""Reading a model's reply: its calls, its text, and its mistakes."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from loopcap.models import opaque
from loopcap.models.written_calls import is_written_call
from loopcap.store.records import Call
from loopcap.text import brief, storable, storable_json

_CUT_SHORT = (
    "length",
    "max_tokens",
    "max_output_tokens",
    "model_length",
    "model_context_window_exceeded",
)
_FILTERED = ("content_filter", "safety", "recitation", "guardrail_intervened", "content_filtered")
THINKING_TAGS = {f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought")} | {
    "[THINK]": "[/THINK]"
}
# Some templates write the opening tag into the prompt, so that only the closing one is seen.
_CLOSING_ONLY = re.compile(r"(?<![`'\" ])</think>\s*\n")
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
    return storable(without_thinking(reply.text)).strip()


def without_thinking(text: str) -> str:
    """Remove the reasoning that a server left at the start of a reply's text."""
    start = text.lstrip()
    for opening, closing in THINKING_TAGS.items():
        if start.startswith(opening):
            return start.partition(closing)[2].lstrip()
    closed = _CLOSING_ONLY.search(text)
    return text[closed.end() :] if closed and "<think>" not in text[: closed.start()] else text


def refusal_in(reply: AIMessage) -> str | None:
    """Return why the model declined to answer, if it did. What it wrote before is no answer."""
    marks = reply.response_metadata
    blocks = (
        [block for block in reply.content if isinstance(block, dict)]
        if isinstance(reply.content, list)
        else []
    )
    said = marks.get("refusal") or reply.additional_kwargs.get("refusal")
    said = said or next((b.get("refusal") for b in blocks if b.get("type") == "refusal"), None)
    if not said and _stop_reason(reply) not in ("refusal", "prohibited_content"):
        return None
    said = said or (marks.get("stop_details") or {}).get("explanation")
    return f"The model declined to answer{f': {brief(storable(str(said)), 300)}' if said else ''}"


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
        elif _stop_reason(reply) in _FILTERED:
            call.settle("closed", "Not run: the provider's filter stopped your reply.")
        calls.append(call)
        ids.setdefault(their_id, call.id)
    return calls, ids


def with_calls(reply: AIMessage, calls: Sequence[Call], ids: dict[Any, str]) -> AIMessage:
    """The reply as the history keeps it. Thinking stays as it is: providers want it back."""
    admitted = {call.id for call in calls}
    content, extra = opaque.kept(reply, {k: ours for k, ours in ids.items() if ours in admitted})
    closed = {call.id: [call.result, call.remark] for call in calls if call.has_result}
    return AIMessage(
        content,
        tool_calls=[{"id": call.id, "name": call.tool, "args": call.args} for call in calls],
        additional_kwargs=extra,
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
    if why in _FILTERED:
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
    said = (marks.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason"))
    incomplete = (marks.get("incomplete_details") or {}).get("reason")
    return str(next(filter(None, said), incomplete)).lower()


def _plain_name(name: object) -> str:
    """gpt-oss leaks control tokens into names, and providers refuse a history with odd ones."""
    bare = str(name or "").partition("<|")[0].strip().removeprefix("functions.")
    return re.sub(r"[^A-Za-z0-9_-]", "_", bare)[:64] or "unnamed"
