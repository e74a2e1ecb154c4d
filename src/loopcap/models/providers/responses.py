"""OpenAI's Responses format, without state on the server: its reasoning comes back encrypted."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_json

from loopcap.models.providers import http, wire
from loopcap.models.providers.wire import ECHO, Request

ROUTE = "responses"
_SHORTEST_LIMIT = 16


def body(request: Request) -> bytes:
    options = {
        k: v for k, v in request.options.items() if k not in request.refused - {"max_tokens"}
    }
    options.pop("stop", None)  # This format has none.
    if tools := options.get("tools"):
        # Left unsaid, `strict` is on, and makes every optional argument required.
        options["tools"] = [
            {"type": "function", "strict": False, **tool["function"]}
            if "function" in tool
            else tool
            for tool in tools
        ]
    if isinstance(choice := options.get("tool_choice"), dict) and "function" in choice:
        options["tool_choice"] = {"type": "function", **choice["function"]}
    if form := options.pop("response_format", None):
        options["text"] = {"format": {"type": form["type"], **form.get("json_schema", {})}}
    if limit := options.pop("max_tokens", None):
        options["max_output_tokens"] = max(limit, _SHORTEST_LIMIT)
    if effort := options.pop("reasoning_effort", None):
        options["reasoning"] = {"effort": effort}
    if "include" not in request.refused:
        options["include"] = ["reasoning.encrypted_content"]
    fields = {"model": request.model, "store": False, **options}
    return wire.encoded(fields, "input", request.messages, _items, key=ROUTE)


def _items(message: BaseMessage) -> list[dict[str, Any]]:
    if isinstance(message, AIMessage):
        return _assistant(message)
    if isinstance(message, ToolMessage):
        output = _content(message)
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": output}]
    role = "user" if message.type == "human" else getattr(message, "role", message.type)
    return [{"role": role, "content": _content(message)}]


def _content(message: BaseMessage) -> str | list[dict[str, Any]]:
    if not (files := wire.files_in(message)):
        return message.text
    parts = [{"type": "input_text", "text": message.text}] if message.text else []
    for file in files:
        url = wire.data_url(file)
        if file["type"] == "image":
            parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
        else:
            name = wire.filename(file)
            source = {"file_url": url} if "url" in file else {"file_data": url, "filename": name}
            parts.append({"type": "input_file", **source})
    return parts


def _assistant(message: AIMessage) -> list[dict[str, Any]]:
    """Return a turn's items as they came, unless its text or calls have been changed since."""
    calls = {
        call["id"]: {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["name"],
            "arguments": to_json(call["args"]).decode(),
        }
        for call in message.tool_calls
    }
    came = message.additional_kwargs.get(ECHO, {}).get("items", [])
    same_calls = [item["call_id"] for item in came if item["type"] == "function_call"] == [*calls]
    if came and same_calls and _answer_in(came) == message.text:
        return [item | calls.get(item.get("call_id"), {}) for item in came]
    said = [{"role": "assistant", "content": message.text}] if message.text else []
    return [*said, *calls.values()]


def _parts(items: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    messages = [item for item in items if item["type"] == "message"]
    final = [item for item in messages if item.get("phase") != "commentary"]
    return [part for item in final or messages for part in item["content"] if part["type"] == kind]


def _answer_in(items: list[dict[str, Any]]) -> str:
    return "".join(part["text"] for part in _parts(items, "output_text"))


@dataclass
class Reply(wire.Reply):
    response: dict[str, Any] | None = None
    is_commentary: bool = False

    def add(self, document: dict[str, Any]) -> str:
        kind = document.get("type")
        if kind == "error":
            raise http.reported(document)
        if kind == "response.output_item.added":
            self.is_commentary = document["item"].get("phase") == "commentary"
        elif kind == "response.output_text.delta" and not self.is_commentary:
            return str(document["delta"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.response = document["response"]
        elif "output" in document:
            self.response = document
        return ""

    def finish(self) -> None:
        if (response := self.response) is None:
            raise http.broken_reply("ended before it was finished, or is no response")
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise http.reported(response.get("error") or f"the response {response['status']}")
        items = [{k: v for k, v in item.items() if v is not None} for item in response["output"]]
        for item in items:
            if item["type"] == "function_call":
                function = {"name": item.pop("name"), "arguments": item.pop("arguments")}
                self.calls.append({"id": item["call_id"], "function": function})
        self.give_ids()
        self.text = [_answer_in(items)]
        # A reasoning item is refused without its content, or without the item that followed it.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        if all("encrypted_content" in item for item in items if item["type"] == "reasoning"):
            self.extra = {ECHO: {"items": items}}
        cut = (response.get("incomplete_details") or {}).get("reason")
        self.marks |= {
            "id": response.get("id"),
            "model_name": response.get("model"),
            "finish_reason": cut or ("tool_calls" if self.calls else "stop"),
            "refusal": "".join(part["refusal"] for part in _parts(items, "refusal")),
        }
        if usage := response.get("usage"):
            self.usage = wire.usage_of(
                usage["input_tokens"],
                usage["output_tokens"],
                0,
                usage.get("input_tokens_details") or {},
                usage.get("output_tokens_details") or {},
            )
