"""One of OpenAI's newest models, which take tools only through Responses."""

import json
import re

from openai.types import responses as types
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.providers.stand_ins.base import Events, Seen, new_id, pieces, sign, tokens, typed
from tests.providers.stand_ins.chat import Azure, Chat, function, text_of


class OpenAI(Chat):
    name = "openai:gpt-6.2-sol"
    routes = ("/v1/chat/completions", "/v1/responses")

    def check(self, body):
        if "tools" in body:
            raise self.refusal(
                "Function tools with reasoning_effort are not supported in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
        Azure.check(self, body)

    def reply(self, path, body):
        if not path.endswith("/responses"):
            return super().reply(path, body)
        self.check_items(body)
        if (size := tokens([body["input"], body.get("tools")])) > self.window:
            said = "Your input exceeds the context window of this model."
            raise self.refusal(said, code="context_length_exceeded")
        turn = self.think(self.read_items(body))
        items = [
            {
                "type": "function_call",
                "id": new_id("fc_"),
                "call_id": new_id("call_"),
                **function(*call),
            }
            for call in turn.calls
        ]
        if turn.text:
            content = [{"type": "output_text", "text": turn.text, "annotations": []}]
            message = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
            items = [message | {"status": "completed", "content": content}, *items]
        thought = {"type": "reasoning", "id": new_id("rs_"), "summary": []}
        thought["encrypted_content"] = sign(thought["id"], items[0]["id"])
        usage = {"input_tokens": size, "output_tokens": 30, "total_tokens": size + 30}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 20}
        response = {"id": new_id("resp_"), "object": "response", "created_at": 1, "usage": usage}
        response |= {"model": body["model"], "status": "completed", "output": [thought, *items]}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        if not body.get("stream"):
            return typed(types.Response, response)
        delta = {"type": "response.output_text.delta", "item_id": items[0]["id"], "logprobs": []}
        delta |= {"content_index": 0, "output_index": 1, "sequence_number": 0}
        done = {"type": "response.completed", "response": response, "sequence_number": 1}
        deltas = [
            typed(types.ResponseTextDeltaEvent, delta | {"delta": p}) for p in pieces(turn.text)
        ]
        return Events([*deltas, typed(types.ResponseCompletedEvent, done)])

    def check_items(self, body):
        if unknown := body.keys() - ResponseCreateParamsStreaming.__annotations__.keys():
            raise self.refusal(f"Unknown parameter: '{unknown.pop()}'.")
        if "temperature" in body:
            raise self.refusal("Unsupported parameter: 'temperature' is not supported.")
        if any(
            "name" not in tool or tool.get("strict") is not False for tool in body.get("tools", ())
        ):
            raise self.refusal("Invalid schema for function.")
        items = body["input"]
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if item.get("type") == "reasoning":
                if item.get("encrypted_content") != sign(item["id"], after.get("id")):
                    raise self.refusal("Item of type 'reasoning' lacks its following item.")
            elif "id" in item and "id" not in before:
                raise self.refusal("Item was provided without its required 'reasoning' item.")
        asked = [item["call_id"] for item in items if item.get("type") == "function_call"]
        if asked != [i["call_id"] for i in items if i.get("type") == "function_call_output"]:
            raise self.refusal("No tool output found for function call.")

    def read_items(self, body):
        items = body["input"]
        said = [text_of(item["content"]) for item in items if item.get("role") == "user"]
        asked = max(i for i, item in enumerate(items) if item.get("role") == "user")
        results = [text_of(item["output"]) for item in items[asked:] if "output" in item]
        files = re.findall(r'"(?:image_url|file_data)": "[^,]+,([^"]+)', json.dumps(items))
        return Seen(said, results, [tool["name"] for tool in body.get("tools", ())], files)
