"""The providers that speak chat completions, each in its own way."""

import json
import re
from itertools import pairwise

import groq.types.chat as groq_types
import openai.types.chat as openai_types
from groq.types.chat.completion_create_params import CompletionCreateParams
from mistralai.client import models as mistral_types
from openrouter import components as openrouter_types

from tests.providers.stand_ins.base import (
    THOUGHT,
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

PLAIN_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name"}


class Chat(StandIn):
    name, key_env, url_env, url_path = "openai:any", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"
    routes = ("/v1/chat/completions",)
    whole, chunk = openai_types.ChatCompletion, openai_types.ChatCompletionChunk
    parts = ("text", "image_url", "file")
    overflow = (
        "This model's maximum context length is {window} tokens. You requested {size} tokens."
    )

    def reply(self, path, body):
        self.check_history(body["messages"])
        self.check(body)
        if (size := self.size(body)) > self.window:
            raise self.too_long(size)
        turn = self.think(self.read(body))
        calls = [
            {"id": self.call_id(), "type": "function", "function": function(name, args)}
            for name, args in turn.calls
        ]
        message = {"role": "assistant", "content": turn.text} | (
            {"tool_calls": calls} if calls else {}
        )
        self.attach(message)
        head = {"id": new_id("chatcmpl-"), "created": 1, "model": body["model"]}
        head["system_fingerprint"] = "fp"
        finish = "tool_calls" if calls else "stop"
        usage = self.usage(self.counted(body))
        if not body.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            return typed(
                self.whole,
                {**head, "object": "chat.completion", "choices": choices, "usage": usage},
            )
        head["object"] = "chat.completion.chunk"
        chunks = [
            {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
            for delta in self.deltas(message)
        ]
        last = {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        chunks += self.ending(last, usage, body)
        return Events([*(typed(self.chunk, chunk) for chunk in chunks), "[DONE]"])

    def check_history(self, messages):
        waiting = set()
        for message in messages:
            if message["role"] == "tool" and message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            elif waiting or message["role"] == "tool":
                raise self.refusal("Each 'tool_call_id' needs one tool message, straight after.")
            else:
                waiting = {call["id"] for call in message.get("tool_calls", ())}
            if message["role"] != "assistant" and isinstance(message["content"], list):
                kinds = self.parts if message["role"] == "user" else ("text",)
                if wrong := [
                    part["type"] for part in message["content"] if part["type"] not in kinds
                ]:
                    raise self.refusal(f"Invalid content part: {wrong[0]}")

    def check(self, body):
        pass

    def counted(self, body):
        return tokens([body["messages"], body.get("tools")])

    def size(self, body):
        return self.counted(body)

    def too_long(self, size):
        return self.refusal(self.overflow.format(window=self.window, size=size))

    def read(self, body):
        messages = body["messages"]
        said = [text_of(m["content"]) for m in messages if m["role"] == "user"]
        asked = max(i for i, m in enumerate(messages) if m["role"] == "user")
        results = [m["content"] for m in messages[asked:] if m["role"] == "tool"]
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        return Seen(said, results, tools, re.findall(r";base64,([^\"]+)", json.dumps(messages)))

    def call_id(self):
        return new_id("call_")

    def attach(self, message):
        pass

    def usage(self, read):
        return {"prompt_tokens": read, "completion_tokens": 30, "total_tokens": read + 30}

    def deltas(self, message):
        yield {"role": "assistant"}
        for name in ("reasoning", "reasoning_content", "content"):
            yield from ({name: piece} for piece in pieces(message.get(name, "")))
        for index, call in enumerate(message.get("tool_calls", ())):
            opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
            yield {"tool_calls": [opening]}
            for piece in pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def ending(self, last, usage, body):
        wanted = body.get("stream_options", {}).get("include_usage")
        return [last, *([{**last, "choices": [], "usage": usage}] if wanted else [])]


def function(name, args):
    return {"name": name, "arguments": json.dumps(args)}


def text_of(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def calling_turns(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def whole_calls(message):
    """Yield each call in one piece, and all with the same index."""
    yield from ({"tool_calls": [{**call, "index": 0}]} for call in message.get("tool_calls", ()))


class Azure(Chat):
    name, key_env, url_env = "azure:gpt-5.2", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"
    url_path, key_header = "/", "api-key"
    routes = (
        "/openai/v1/chat/completions",
        "/openai/deployments/gpt-5.2/chat/completions?api-version=2025-04-01-preview",
    )

    def check(self, body):
        if "max_tokens" in body:
            said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            raise self.refusal(said, code="unsupported_parameter")
        if body.get("temperature", 1) != 1:
            said = "Unsupported value: 'temperature' does not support 0 with this model."
            raise self.refusal(said, code="unsupported_value")


class Groq(Chat):
    name, key_env, url_env, url_path = (
        "groq:openai/gpt-oss-120b",
        "GROQ_API_KEY",
        "GROQ_BASE_URL",
        "",
    )
    routes = ("/openai/v1/chat/completions",)
    whole, chunk = groq_types.ChatCompletion, groq_types.ChatCompletionChunk
    parts, takes_pdfs = ("text", "image_url"), False

    def check(self, body):
        unknown = body.keys() - CompletionCreateParams.__annotations__.keys() - {"stream_options"}
        unknown |= {name for m in body["messages"] for name in m} - PLAIN_FIELDS - {"reasoning"}
        if unknown:
            raise self.refusal(f"property '{unknown.pop()}' is unsupported")
        if "response_format" in body and ("tools" in body or body.get("stream")):
            raise self.refusal("json mode cannot be combined with tool calling or streaming")

    def size(self, body):
        return self.counted(body) + body.get("max_completion_tokens", 0)

    def too_long(self, size):
        said = (
            f"Request too large on tokens per minute (TPM): Limit {self.window}, Requested {size}"
        )
        return self.refusal(said, 413, code="rate_limit_exceeded")

    def think(self, seen):
        turn = super().think(seen)
        del turn.calls[1:]  # gpt-oss makes one call a turn.
        return turn

    def attach(self, message):
        message["reasoning"] = THOUGHT

    def deltas(self, message):
        for delta in super().deltas(message):
            yield delta | ({"channel": "analysis"} if "reasoning" in delta else {})

    def ending(self, last, usage, body):
        return [{**last, "x_groq": {"usage": usage}}]


class Gemini(Chat):
    name, key_env, url_env = "gemini:gemini-3.6-flash", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"
    url_path, routes, parts = "", ("/v1beta/openai/chat/completions",), ("text", "image_url")
    overflow = (
        "The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
    )

    def refusal(self, message, status=400):
        error = {"code": status, "message": message, "status": "INVALID_ARGUMENT"}
        return Refusal(status, [{"error": error}])

    def wrong_key(self):
        return self.refusal("API key not valid. Please pass a valid API key.")

    def check(self, body):
        for first, *_ in (turn["tool_calls"] for turn in calling_turns(body)):
            given = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not given:
                raise self.refusal("Function call is missing a thought_signature.")
            is_foreign = not first["id"].startswith("function-call-")
            if given != ("skip_thought_signature_validator" if is_foreign else sign(first["id"])):
                raise self.refusal("Corrupted thought signature.")

    def call_id(self):
        return new_id("function-call-")

    def attach(self, message):
        for first in message.get("tool_calls", ())[:1]:
            first["extra_content"] = {"google": {"thought_signature": sign(first["id"])}}

    def usage(self, read):
        return {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 30}

    def deltas(self, message):
        yield from ({"content": piece} for piece in pieces(message["content"]))
        yield from whole_calls(message)


class OpenRouter(Chat):
    name, key_env = "openrouter:google/gemini-3.1-pro-preview", "OPENROUTER_API_KEY"
    url_env, url_path, routes = "OPENROUTER_BASE_URL", "/api/v1", ("/api/v1/chat/completions",)
    whole, chunk = openrouter_types.ChatResult, openrouter_types.ChatStreamChunk

    def refusal(self, message, status=400):
        error = {"message": "Provider returned error", "code": status, "metadata": {"raw": message}}
        return Refusal(status, {"error": error})

    def details(self, message):
        first = message["tool_calls"][0]["id"]
        return [
            {"type": "reasoning.text", "text": THOUGHT, "format": "google-gemini-v1", "index": 0},
            {"type": "reasoning.encrypted", "data": sign(first), "id": first, "index": 1},
        ]

    def check(self, body):
        for turn in calling_turns(body):
            is_own = turn["tool_calls"][0]["id"].startswith("tool_") or "reasoning" in turn
            if is_own and turn.get("reasoning_details") != self.details(turn):
                raise self.refusal("Reasoning details must be preserved in each request.")

    def call_id(self):
        return new_id("tool_")

    def attach(self, message):
        message["reasoning"] = THOUGHT
        if "tool_calls" in message:
            message["reasoning_details"] = self.details(message)

    def deltas(self, message):
        if "reasoning_details" in message:
            thought, encrypted = message["reasoning_details"]
            yield from ({"reasoning_details": [thought | {"text": p}]} for p in pieces(THOUGHT))
            yield {"reasoning_details": [encrypted]}
        yield from super().deltas(message)


class DeepSeek(Chat):
    name, key_env, url_env = "deepseek:deepseek-v4-pro", "DEEPSEEK_API_KEY", "DEEPSEEK_API_BASE"
    parts, takes_pdfs = ("text", "image_url"), False

    def check(self, body):
        if body.get("response_format", {}).get("type") == "json_schema":
            raise self.refusal("This response_format type is unavailable now")
        for turn in (m for m in body["messages"] if m["role"] == "assistant" and "tools" in body):
            is_own = any(call["id"].startswith("call_") for call in turn.get("tool_calls", ()))
            if not turn.get("reasoning_content") or (
                is_own and turn["reasoning_content"] != THOUGHT
            ):
                said = (
                    "The `reasoning_content` in the thinking mode must be passed back to the API."
                )
                raise self.refusal(said)

    def attach(self, message):
        message["reasoning_content"] = THOUGHT


class Mistral(Chat):
    name, key_env, url_env = (
        "mistral:magistral-medium-latest",
        "MISTRAL_API_KEY",
        "MISTRAL_BASE_URL",
    )
    whole, chunk = mistral_types.ChatCompletionResponse, mistral_types.CompletionChunk
    parts = ("text", "image_url", "document_url")
    overflow = (
        "Prompt contains {size} tokens, too large for model with {window} maximum context length"
    )

    def refusal(self, message, status=400):
        return Refusal(status, {"object": "error", "message": message, "code": "3051"})

    def check(self, body):
        unknown = body.keys() - mistral_types.ChatCompletionRequest.model_fields.keys()
        if unknown := unknown | {name for m in body["messages"] for name in m} - PLAIN_FIELDS:
            detail = [{"type": "extra_forbidden", "loc": ["body", name]} for name in unknown]
            raise self.refusal({"detail": detail}, 422)
        mistral_types.ChatCompletionRequest.model_validate(body)
        for call in (call for turn in calling_turns(body) for call in turn["tool_calls"]):
            if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                raise self.refusal("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
        roles = [message["role"] for message in body["messages"]]
        if ("tool", "user") in pairwise(roles):  # As self-hosted ones do.
            raise self.refusal("Unexpected role 'user' after role 'tool'")

    def call_id(self):
        return new_id(length=9)

    def attach(self, message):
        said = [{"type": "text", "text": message["content"]}] if message["content"] else []
        message["content"] = [thinking(THOUGHT), *said]

    def deltas(self, message):
        yield from ({"content": [thinking(piece)]} for piece in pieces(THOUGHT))
        yield from ({"content": piece} for piece in pieces(text_of(message["content"])))
        yield from whole_calls(message)

    def ending(self, last, usage, body):
        return [{**last, "usage": usage}]


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


class Xai(Chat):
    name, key_env, url_env = "xai:grok-4", "XAI_API_KEY", "XAI_API_BASE"
    overflow = (
        "This model's maximum prompt length is {window} but the request contains {size} tokens."
    )
    usage = Gemini.usage

    def refusal(self, message, status=400):
        return Refusal(status, {"code": "Client specified an invalid argument", "error": message})

    def wrong_key(self):
        return self.refusal("Incorrect API key provided: st***23.")

    def check(self, body):
        if "stop" in body:
            raise self.refusal("Argument not supported on this model: stop")

    def attach(self, message):
        message["reasoning_content"] = THOUGHT
