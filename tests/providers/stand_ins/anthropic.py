"""A current Claude model: thinking is bound to the conversation, and caching must be asked for."""

import json
import re

from anthropic import types
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from tests.providers.stand_ins.base import (
    Events,
    Refusal,
    Seen,
    StandIn,
    new_id,
    pieces,
    sign,
    tokens,
    typed,
)

SHORTEST_CACHED, LOOKBACK, MOST_MARKS = 1024, 20, 4
EVENTS = {
    "message_start": types.RawMessageStartEvent,
    "content_block_start": types.RawContentBlockStartEvent,
    "content_block_delta": types.RawContentBlockDeltaEvent,
    "content_block_stop": types.RawContentBlockStopEvent,
    "message_delta": types.RawMessageDeltaEvent,
    "message_stop": types.RawMessageStopEvent,
}


class Anthropic(StandIn):
    name, key_env, url_env = "anthropic:claude-opus-5-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    routes = ("/v1/messages",)

    def __init__(self, mind):
        super().__init__(mind)
        self.cache, self.usages, self.inputs = set(), [], {}

    def refusal(self, message, status=400):
        error = {"type": "invalid_request_error", "message": message}
        return Refusal(status, typed(types.ErrorResponse, {"type": "error", "error": error}))

    def reply(self, path, body):
        marked = [*body.get("tools", ()), *blocks(body.get("system", []))]
        marked += [{**b, "role": m["role"]} for m in body["messages"] for b in blocks(m["content"])]
        prompt = [{k: v for k, v in block.items() if k != "cache_control"} for block in marked]
        self.check(body, prompt)
        marks = [n for n, block in enumerate(marked, 1) if "cache_control" in block]
        usage = self.use_cache(prompt, marks + [len(prompt)] * ("cache_control" in body))
        turn = self.think(read(body))
        content = [{"type": "thinking", "thinking": "", "signature": sign(prompt)}]
        content += [{"type": "text", "text": turn.text}] if turn.text else []
        for name, args in turn.calls:
            use = {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": args}
            content.append(use | {"caller": {"type": "direct"}})
            self.inputs[use["id"]] = args
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "usage": usage}
        message |= {"model": body["model"], "content": content}
        message["stop_reason"] = "tool_use" if turn.calls else "end_turn"
        if not body.get("stream"):
            return typed(types.Message, message)
        return Events(typed(EVENTS[event["type"]], event) for event in events(message))

    def check(self, body, prompt):
        if "temperature" in body:
            raise self.refusal("`temperature` is deprecated for this model.")
        if unknown := body.keys() - MessageCreateParamsStreaming.__annotations__.keys():
            raise self.refusal(f"{unknown.pop()}: Extra inputs are not permitted")
        if (size := sum(map(tokens, prompt))) > self.window:
            raise self.refusal(f"prompt is too long: {size} tokens > {self.window} maximum")
        for n, block in enumerate(prompt):
            if block.get("type") == "thinking" and block["signature"] != sign(prompt[:n]):
                raise self.refusal(
                    "Invalid `signature` in `thinking` block: bound to a different conversation."
                )
            # The real API would take wrong arguments, and the model would be misled by them.
            if block.get("type") == "tool_use" and block["id"] in self.inputs:
                assert block["input"] == self.inputs[block["id"]]
        for asking, after in zip(body["messages"], [*body["messages"][1:], {}], strict=True):
            asked = [b["id"] for b in blocks(asking["content"]) if b["type"] == "tool_use"]
            given = [b.get("tool_use_id") for b in blocks(after.get("content", []))[: len(asked)]]
            if asked != given:
                raise self.refusal("`tool_use` ids were found without `tool_result` blocks after.")

    def use_cache(self, prompt, marks):
        """Read the longest stored prefix that ends near a mark, and store up to each mark."""
        if len(marks) > MOST_MARKS:
            raise self.refusal("A maximum of 4 blocks with cache_control may be provided.")

        def size(end):
            return sum(map(tokens, prompt[:end]))

        ends = {end for mark in marks for end in range(max(mark - LOOKBACK, 0) + 1, mark + 1)}
        read = max((size(end) for end in ends if sign(prompt[:end]) in self.cache), default=0)
        stored = [mark for mark in marks if size(mark) >= SHORTEST_CACHED]
        self.cache |= {sign(prompt[:mark]) for mark in stored}
        written = max(size(max(stored, default=0)) - read, 0)
        self.usages.append(
            {
                "input_tokens": size(len(prompt)) - read - written,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": written,
                    "ephemeral_1h_input_tokens": 0,
                },
                "output_tokens": 30,
            }
        )
        return self.usages[-1]


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(body):
    said, results = [], []
    for block in (b for m in body["messages"] if m["role"] == "user" for b in blocks(m["content"])):
        if block["type"] == "text":
            said, results = [*said, block["text"]], []
        elif block["type"] == "tool_result":
            results.append("".join(part.get("text", "") for part in blocks(block["content"])))
    files = re.findall(r'"data": "([^"]+)', json.dumps(body["messages"]))
    return Seen(said, results, [tool["name"] for tool in body.get("tools", ())], files)


def events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        name, kind, field, empty = {
            "thinking": ("signature", "signature_delta", "signature", ""),
            "text": ("text", "text_delta", "text", ""),
            "tool_use": ("input", "input_json_delta", "partial_json", {}),
        }[block["type"]]
        yield {
            "type": "content_block_start",
            "index": index,
            "content_block": block | {name: empty},
        }
        value = json.dumps(block[name]) if name == "input" else block[name]
        for piece in [value] if name == "signature" else pieces(value):
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, field: piece},
            }
        yield {"type": "content_block_stop", "index": index}
    usage = {name: n for name, n in message["usage"].items() if name != "cache_creation"}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": usage,
    }
    yield {"type": "message_stop"}
