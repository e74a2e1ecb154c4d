"""Ollama's own API, which drops old messages in silence unless it is told not to."""

import json

from ollama import ChatResponse, ShowResponse

from tests.providers.stand_ins.base import (
    THOUGHT,
    Events,
    Refusal,
    Seen,
    StandIn,
    pieces,
    tokens,
    typed,
)


class Lines(Events):
    content_type = "application/x-ndjson"

    def written(self):
        return "".join(f"{json.dumps(line)}\n" for line in self)


class Ollama(StandIn):
    name, key_env, url_env = "ollama:qwen3:4b", "OLLAMA_API_KEY", "OLLAMA_HOST"
    routes, takes_pdfs = ("/api/chat", "/api/show"), False

    def refusal(self, message, status=400):
        return Refusal(status, {"error": message})

    def reply(self, path, body):
        if path == "/api/show":
            return typed(ShowResponse, {"model_info": {"qwen3.context_length": 262_144}})
        messages = body["messages"]
        window = min(body.get("options", {}).get("num_ctx", 4096), self.window)
        while (size := tokens([messages, body.get("tools")])) > window:
            if body.get("truncate") is False:
                raise self.refusal("the input length exceeds the context length")
            messages = messages[1:]
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            if not isinstance(call["function"]["arguments"], dict):
                raise self.refusal("cannot unmarshal string into ToolCallFunctionArguments")
        turn = self.think(read(messages, body.get("tools", ())))
        calls = [{"function": {"name": name, "arguments": args}} for name, args in turn.calls]
        done = {"done": True, "done_reason": "stop", "prompt_eval_count": size, "eval_count": 30}

        def line(message, **more):
            said = {"role": "assistant", "content": "", **message}
            return typed(ChatResponse, {"model": body["model"], "message": said, **more})

        if body.get("stream") is False:
            return line({"thinking": THOUGHT, "content": turn.text, "tool_calls": calls}, **done)
        said = [{"thinking": piece} for piece in pieces(THOUGHT)]
        said += [{"content": piece} for piece in pieces(turn.text)]
        said += [{"tool_calls": [call]} for call in calls]
        return Lines([*(line(message, done=False) for message in said), line({}, **done)])


def read(messages, tools):
    asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
    return Seen(
        [message["content"] for message in messages if message["role"] == "user"],
        [message["content"] for message in messages[asked:] if message["role"] == "tool"],
        [tool["function"]["name"] for tool in tools],
        [image for message in messages for image in message.get("images", ())],
    )
