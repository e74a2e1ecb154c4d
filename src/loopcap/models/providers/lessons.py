"""Reading a server's refusal for a change that would make the request acceptable.

A lesson names what was refused: a field, which is then left out, or one of these.

- `chat_route`, `responses_route`: use the other route.
- `reasoning_with_tools`: switch reasoning off when there are tools.
- `turn_order`: a user's turn must follow the assistant's.
- `turns_without_reasoning`, `unsigned_calls`: fill in what a turn lacks.
"""

import re
from collections.abc import Iterator, Set
from typing import Any

from loopcap.models.faults import classify
from loopcap.models.providers.http import ProviderError

# A refusal of these says something of one conversation, and must not cost another its reasoning.
_SIGNED = {"reasoning_details", "extra_content"}
_OPTIONAL = (
    "temperature",
    "max_completion_tokens",
    "max_tokens",
    "stream_options",
    "response_format",
    "reasoning_effort",
    "cache_control",
    "prompt_cache_key",
)
_ESSENTIAL = {"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"}
# What the Responses format calls the optional fields, and how its refusals name them.
_IN_RESPONSES = {
    "reasoning_effort": ("reasoning", r"reasoning\.effort"),
    "response_format": ("text", r"text\.format|response_format"),
    "include": ("include", r"\binclude\b|[Ee]ncrypted content is not supported"),
}
_TURN_ORDER = re.compile(r"role '?user'? after role|roles must alternate", re.IGNORECASE)


def next_lesson(error: ProviderError, body: dict[str, Any], tried: Set[str]) -> str | None:
    """Judge by what this attempt sent. Each lesson is tried once, so the attempts end."""
    complaint = f"{error} {error.body}"
    if error.status_code in (404, 405) and not re.search("model|deployment", complaint, re.I):
        lessons = ["chat_route" if "messages" in body else "responses_route"]
    elif error.status_code in (400, 404, 422, 500):
        is_about_form = classify(error, None).kind in ("refused", "name", "outage")
        lessons = list(_lessons(complaint, body)) if is_about_form else []
    else:
        lessons = []
    return next((lesson for lesson in lessons if lesson not in tried), None)


def _lessons(complaint: str, body: dict[str, Any]) -> Iterator[str]:
    if "messages" in body:
        yield from _chat_lessons(complaint, body)
    else:
        for lesson, (sent, named) in _IN_RESPONSES.items():
            if sent in body and re.search(named, complaint):
                yield lesson
    yield from (name for name in _OPTIONAL if name in body and _names(complaint, name))


def _chat_lessons(complaint: str, body: dict[str, Any]) -> Iterator[str]:
    turns = [message for message in body["messages"] if message["role"] == "assistant"]
    calls = [call for turn in turns for call in turn.get("tool_calls", ())]
    firsts = [turn["tool_calls"][0] for turn in turns if "tool_calls" in turn]
    if re.search(r"/responses|Responses API", complaint):
        yield "chat_route"
    if "tools" in body and "reasoning_effort" in complaint and "tools" in complaint:
        yield "reasoning_with_tools"
    if _TURN_ORDER.search(complaint):
        yield "turn_order"
    # A field that is named may be missing or unwanted. Filling it in loses nothing, so goes first.
    if "reasoning_content" in complaint and any("reasoning_content" not in turn for turn in turns):
        yield "turns_without_reasoning"
    if "thought_signature" in complaint and any("extra_content" not in call for call in firsts):
        yield "unsigned_calls"
    attached = {name for part in (*turns, *calls) for name in part} - _ESSENTIAL - _SIGNED
    yield from (name for name in sorted(attached) if _names(complaint, name))


def _names(complaint: str, name: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", complaint, re.IGNORECASE) is not None
