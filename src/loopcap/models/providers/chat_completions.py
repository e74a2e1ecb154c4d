"""OpenAI's chat-completions format, as the many servers that speak it write it."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolMessage,
    convert_to_openai_data_block,
    is_data_content_block,
)
from pydantic_core import to_json

from loopcap.models.providers import http, wire
from loopcap.models.providers.wire import ECHO, Request

ROUTE = "chat/completions"
REASONING = ("reasoning", "reasoning_content")
# A reply's fields that are ours to read. Every other goes back to the server.
_READ = {"role", "content", "tool_calls", "function_call", "refusal"}
_NOT_TAKEN_BACK = {"annotations", "audio", "channel", "executed_tools", "images", "index", "prefix"}
_FILLER = AIMessage("OK.")
_FAILED = ("error", "insufficient_system_resource")
# Google's own stand-in, for calls that code or another model made.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(request: Request) -> bytes:
    options, refused = dict(request.options), request.refused
    if "max_tokens" in refused and "max_tokens" in options:
        options["max_completion_tokens"] = options["max_tokens"]
    if "reasoning_with_tools" in refused and options.get("tools"):
        options["reasoning_effort"] = "none"
    if options.get("stream"):
        options["stream_options"] = {"include_usage": True}
    messages = wire.with_files_from_user(request.messages)
    return wire.encoded(
        {"model": request.model} | {k: v for k, v in options.items() if k not in refused},
        "messages",
        list(_alternating(messages) if "turn_order" in refused else messages),
        lambda message: [_message(message, refused, request.pdf_part)],
        key=(ROUTE, request.pdf_part, *sorted(refused)),
    )


def _message(message: BaseMessage, refused: Set[str], pdf_part: str) -> dict[str, Any]:
    if isinstance(message, AIMessage):
        return _assistant(message, refused)
    if isinstance(message, ToolMessage):
        return {"role": "tool", "content": message.text, "tool_call_id": message.tool_call_id}
    if message.type != "human":
        return {"role": getattr(message, "role", message.type), "content": message.text}
    if isinstance(message.content, str):
        return {"role": "user", "content": message.content}
    return {"role": "user", "content": [_part(block, pdf_part) for block in message.content]}


def _assistant(message: AIMessage, refused: Set[str]) -> dict[str, Any]:
    extra = message.additional_kwargs
    echo = extra.get(ECHO, {})
    attached = {name: extra[name] for name in REASONING if name in extra} | echo.get("message", {})
    if "turns_without_reasoning" in refused:
        attached.setdefault("reasoning_content", " ")
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": to_json(call["args"]).decode()},
            **{
                k: v
                for k, v in echo.get("calls", {}).get(call["id"], {}).items()
                if k not in refused
            },
        }
        for call in message.tool_calls
    ]
    if calls and "unsigned_calls" in refused:
        calls[0].setdefault("extra_content", _NO_SIGNATURE)
    content: Any = message.text
    if thoughts := echo.get("parts"):
        content = [*thoughts, *([{"type": "text", "text": content}] if content else [])]
    return {
        "role": "assistant",
        "content": content,
        **({"tool_calls": calls} if calls else {}),
        **{name: value for name, value in attached.items() if name not in refused},
    }


def _part(block: str | dict[str, Any], pdf_part: str) -> dict[str, Any]:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if not is_data_content_block(block):
        return block
    if block["type"] != "file":
        return convert_to_openai_data_block(block)
    if pdf_part == "file" or "base64" not in block:
        return convert_to_openai_data_block({**block, "filename": wire.filename(block)})
    url = wire.data_url(block)
    return {"type": pdf_part, pdf_part: {"url": url} if pdf_part == "image_url" else url}


def _alternating(messages: Iterable[BaseMessage]) -> Iterator[BaseMessage]:
    """Let the assistant speak before each user's turn, as some chat templates demand."""
    before = None
    for message in messages:
        if message.type == "human" and before in ("tool", "human"):
            yield _FILLER
        before = message.type
        yield message


@dataclass
class Reply(wire.Reply):
    attached: dict[str, Any] = field(default_factory=dict)
    parts: list[Any] = field(default_factory=list)  # those of the content that are not text
    by_index: dict[Any, dict[str, Any]] = field(default_factory=dict)
    is_whole: bool = False

    def add(self, document: dict[str, Any]) -> str:
        groq = document.get("x_groq") or {}
        choice = (document.get("choices") or [{}])[0]
        finish = choice.get("finish_reason")
        if error := choice.get("error") or groq.get("error") or (finish in _FAILED and finish):
            raise http.reported(error)
        if usage := document.get("usage") or groq.get("usage"):
            self._count(usage)
        marks = {"id": document.get("id"), "model_name": document.get("model")}
        self.marks |= {k: v for k, v in (marks | {"finish_reason": finish}).items() if v}
        is_piece = "delta" in choice or "message" not in choice
        self.is_whole |= bool(finish) or not is_piece or (http.END in document and bool(self.text))
        said = choice.get("delta") or choice.get("message") or {}
        for name in said.keys() - _READ - _NOT_TAKEN_BACK:
            self.attached[name] = _joined(name, self.attached.get(name), said[name])
        for piece in said.get("tool_calls") or []:
            self._add_call(piece if is_piece else {**piece, "index": len(self.calls)})
        if said.get("refusal"):
            self.marks["refusal"] = self.marks.get("refusal", "") + said["refusal"]
        if said:
            self.text.append(self._text_in(said.get("content")))
        return self.text[-1] if said else ""

    def finish(self) -> None:
        if not self.is_whole:
            raise http.broken_reply("ended before it was finished, or is no chat completion")
        self.give_ids()
        attached = {name: value for name, value in self.attached.items() if value}
        self.extra = {name: attached.pop(name) for name in REASONING if name in attached}
        own = ("id", "type", "index", "function")
        on_calls = {c["id"]: {k: v for k, v in c.items() if v and k not in own} for c in self.calls}
        on_calls = {call_id: more for call_id, more in on_calls.items() if more}
        echo = {"message": attached, "parts": self.parts, "calls": on_calls}
        if echo := {name: value for name, value in echo.items() if value}:
            self.extra[ECHO] = echo

    def _count(self, usage: dict[str, Any]) -> None:
        cached = {"cached_tokens": usage.get("prompt_cache_hit_tokens")}
        self.usage = wire.usage_of(
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
            usage.get("total_tokens") or 0,
            usage.get("prompt_tokens_details") or cached,
            usage.get("completion_tokens_details") or {},
        )
        if isinstance(cost := usage.get("cost"), float) and not usage.get("is_byok"):
            self.marks["cost"] = cost

    def _text_in(self, content: Any) -> str:
        if not isinstance(content, list):
            return content or ""
        self.parts = _joined("", self.parts, [p for p in content if p["type"] != "text"])
        return "".join(part["text"] for part in content if part["type"] == "text")

    def _add_call(self, piece: dict[str, Any]) -> None:
        function = piece.get("function") or {}
        call = self.by_index.get(piece.get("index"))
        if call is None or _starts_another(call, piece.get("id"), function):
            call = self.by_index[piece.get("index")] = {"function": {"name": "", "arguments": ""}}
            self.calls.append(call)
        call |= {name: value for name, value in piece.items() if value and name != "function"}
        written = function.get("arguments") or ""
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += (
            written if isinstance(written, str) else to_json(written).decode()
        )


def _starts_another(call: dict[str, Any], new_id: str | None, function: dict[str, Any]) -> bool:
    """Tell calls apart that share an index, as Gemini's and Mistral's do."""
    if not (function.get("name") and call["function"]["name"]):
        return False
    if new_id and call.get("id") and new_id != call["id"]:
        return True
    try:  # Without an id, a name after whole arguments starts the next call.
        return (
            bool(function.get("arguments"))
            and http.parse(call["function"]["arguments"]) is not None
        )
    except http.ProviderError:
        return False


def _joined(name: str, old: Any, new: Any) -> Any:
    """Join the pieces in which a field was streamed."""
    if isinstance(old, str) and isinstance(new, str):
        is_text = name in (*REASONING, "text", "summary")
        return old + new if is_text or new != old else old
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _joined(key, old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            if old and _continues(old[-1], item):
                old[-1] = _joined(name, old[-1], item)
            else:
                old.append(item)
        return old
    return old if new is None else new


def _continues(old: Any, new: Any) -> bool:
    """Return whether two items are pieces of one thought. Encrypted ones come whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)) or old.get("signature"):
        return False
    same = all(old.get(key) == new.get(key) for key in ("type", "index"))
    return same and bool(old.keys() & {"text", "summary", "thinking"})
