"""Trying a model with a few requests, to tell a broken set-up from a weak model.

A `fault` needs evidence that does not depend on the model's wits: a refusal, a call that came back
as text, or a count of input tokens which shows that a part of the request never reached the model.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from loopcap.models import replies
from loopcap.models.faults import Fault
from loopcap.models.guard import DEFAULT_WINDOW, ModelGuard
from loopcap.models.native import NativeModel
from loopcap.models.sending import Request
from loopcap.models.written_calls import is_written_call
from loopcap.text import brief

Verdict = Literal["ok", "weak", "note", "fault"]
Result = tuple[Verdict, str]

_REPLY_TOKENS = 2000  # Thinking counts, and Groq's free tier takes little more.
_LONGEST_WAIT = 30
_PROBE_WORDS = 5000  # More than the 4,096 tokens to which servers often cut in silence.
_WORDS = ("red", "box", "sun", "map", "cup", "oak", "sea", "pen")
_TOOL = {
    "type": "function",
    "function": {
        "name": "get_locker_code",
        "description": "Return the secret code that opens a locker. There is no other way to know "
        "a code. Call it once for each locker that the user asks about.",
        "parameters": {
            "type": "object",
            "properties": {"locker": {"type": "string", "description": "Its name, such as A1."}},
            "required": ["locker"],
        },
    },
}
_TOOL_NAME, _TOOL_TOKENS = "get_locker_code", 30  # No tokenizer writes the tool in fewer.
_QUESTION = "What is the code of locker B7?"
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
_SERVER_FLAGS = (
    "Start llama.cpp with --jinja and a chat template that has tools, or vLLM with "
    "--enable-auto-tool-choice and the model's --tool-call-parser."
)


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str


class _FailedError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class _SlowError(_FailedError):
    pass


class Checkup:
    def __init__(self, guard: ModelGuard, seconds: float, reply_tokens: int | None = None) -> None:
        self.guard, self.seconds = guard, seconds
        self.requests = self.input_tokens = self.output_tokens = 0
        self._allowance = reply_tokens or _REPLY_TOKENS
        self._plain_tokens = 0
        self._last_prompt: list[BaseMessage] = []
        self._called: tuple[list[BaseMessage], AIMessage] | None = None  # a prompt, and its call

    async def findings(self) -> AsyncIterator[Finding]:
        if isinstance(self.guard.model, NativeModel):
            await self.guard.model.warm_up()
        checks = {
            "reply": self._reply,
            "call": self._call,
            "parallel calls": self._parallel_calls,
            "result sent back": self._result,
            "streaming": self._streaming,
            "typed output": self._typed_output,
            "window": self._window,
            "price": self._price,
        }
        for name, check in checks.items():
            try:
                verdict, detail = await check()
            except _FailedError as failed:
                is_the_model = failed.fault.kind in ("mistake", "declined")
                verdict, detail = "weak" if is_the_model else "fault", self._advice(failed.fault)
            yield Finding(name, verdict, detail)
            if name == "reply" and verdict == "fault":
                return

    async def _reply(self) -> Result:
        reply = await self._ask([HumanMessage(_QUESTION)])
        self._plain_tokens = _tokens_read(reply)
        if not self._plain_tokens:
            return "note", (
                "The server counts no tokens, so budgets use estimates, and the checks below "
                "cannot see what reaches the model."
            )
        return "ok", f"Answered as {reply.response_metadata.get('model_name') or self.guard.name}."

    async def _call(self) -> Result:
        reply = await self._ask([HumanMessage(_QUESTION)], tools=True)
        if wanted := self._lockers_in(reply):
            if wanted == ["B7"]:
                return "ok", "It called the tool with the right argument."
            return "weak", f"Calls get through, but it asked for {brief(str(wanted), 60)}, not B7."
        if is_written_call(replies.text_of(reply), [_TOOL_NAME]):
            return "fault", f"The model's call came back as text, unparsed. {_SERVER_FLAGS}"
        if self._plain_tokens and _tokens_read(reply) < self._plain_tokens + _TOOL_TOKENS:
            return "fault", (
                "The tools never reach the model: the prompt is no longer with them than without. "
                f"{_SERVER_FLAGS}"
            )
        try:
            forced = await self._ask([HumanMessage(_QUESTION)], tools=True, tool_choice="required")
        except _FailedError:  # Many servers cannot force a call, and loopcap never needs it.
            forced = reply
        if self._lockers_in(forced):
            return "weak", "It calls a tool only when forced to. Use a stronger model."
        return "weak", "It made no call, so calls are untested. Use a stronger model."

    async def _parallel_calls(self) -> Result:
        asked = HumanMessage("What are the codes of lockers B7 and C2? Ask for both at once.")
        reply = await self._ask([asked], tools=True, on_text=lambda _: None)
        for raw in reply.additional_kwargs.get("tool_calls", ()):
            if len(list(replies.json_values(str(raw["function"].get("arguments"))))) > 1:
                return "fault", "The server streams two calls as one. Update it, or do not stream."
        if len(wanted := self._lockers_in(reply)) > 1:
            return "ok", f"It made {len(wanted)} calls in one streamed turn."
        if wanted:
            return "note", "It makes one call a turn, which costs more cycles. A Planner helps."
        return "weak", "It made no call."

    async def _result(self) -> Result:
        own = {"id": "c0a1b2c3d", "name": _TOOL_NAME, "args": {"locker": "B7"}}
        # The same prompt as before, since a signature may be bound to it.
        prompt, asking = self._called or (
            [HumanMessage(_QUESTION)],
            AIMessage("", tool_calls=[own]),
        )
        calls, ids = replies.calls_in(asking)
        code, padding = str(secrets.randbelow(9000) + 1000), 300
        history: list[BaseMessage] = [*prompt, replies.with_calls(asking, calls, ids)]
        for call in calls:
            result = f"Stored inside: {_filler(padding)}. The code is {code}."
            history.append(ToolMessage(result, name=call.tool, tool_call_id=call.id))
        reply = await self._ask(history, tools=True)
        if code in replies.text_of(reply):
            return "ok", "It answered from the result."
        if self._plain_tokens and _tokens_read(reply) < self._plain_tokens + padding:
            return "fault", (
                "Results never reach the model: the prompt is too short to hold one. Use a chat "
                "template that has the tool role, or a gateway that passes it on."
            )
        return "weak", "The server took the result, but the model did not answer from it."

    async def _streaming(self) -> Result:
        pieces: list[str] = []
        reply = await self._ask([HumanMessage("Count from 1 to 30.")], on_text=pieces.append)
        if not pieces:
            return "weak", "The stream ended properly, but the model wrote nothing."
        if len(pieces) == 1:
            return "note", "The text came in one piece. A proxy may be buffering it."
        if self._plain_tokens and not _tokens_read(reply):
            return "note", "It streams, but without a count of tokens, so budgets use estimates."
        return "ok", f"The text came in {len(pieces)} pieces."

    async def _typed_output(self) -> Result:
        told = f"I stay in Oslo for 3 days. Give that as JSON to fit: {json.dumps(_SCHEMA)}"
        form = {"type": "json_schema", "json_schema": {"name": "stay", "schema": _SCHEMA}}
        text = replies.text_of(await self._ask([HumanMessage(told)], response_format=form))
        for value in replies.json_values(text):
            if value == {"city": "Oslo", "days": 3}:
                return "ok", "The JSON fits its schema."
            if isinstance(value, dict) and value.keys() == {"city", "days"}:
                return "weak", f"The JSON has its form, but wrong values: {brief(text, 60)}"
        return "weak", f"Nothing holds it to a schema, and it wrote: {brief(text, 60)}"

    async def _window(self) -> Result:
        known = self.guard.window()
        if known and self.guard.name.partition(":")[0] == "local":  # It never cuts in silence.
            return "ok", f"{known:,} tokens."
        words = min(_PROBE_WORDS, known // 2) if known else _PROBE_WORDS
        old = [HumanMessage(f"Remember: {_filler(words)}"), AIMessage("I will.")]
        try:
            read = _tokens_read(await self._ask([*old, HumanMessage("Say yes.")]))
        except _SlowError:
            return "note", f"Untested: reading {words:,} words took longer than --timeout."
        except _FailedError as failed:
            if failed.fault.kind != "too_long":
                raise
            size = f"{failed.fault.limit:,}" if failed.fault.limit else f"under {words:,}"
            return (
                "note",
                f"It is small, {size} tokens. The server says so, and loopcap fits to it.",
            )
        if 0 < read < words * 0.9:
            return "fault", (
                f"The server cuts prompts in silence: it read {read:,} tokens of {words:,} words. "
                "Give it a larger context, or for Ollama use ollama:NAME with no /v1."
            )
        if not read:
            return "note", "Without a count of tokens, a cut in silence would not show."
        if known:
            return "ok", f"{known:,} tokens are stated, and {read:,} arrived whole."
        return "note", (
            f"{read:,} tokens arrived whole. The size is unknown, so {DEFAULT_WINDOW:,} is assumed "
            "until the server says otherwise."
        )

    async def _price(self) -> Result:
        read, written = (self.guard.prices.cost(*use) for use in ((1000, 0), (0, 1000)))
        if read is None or written is None:
            return "note", "None is known, so a cost budget needs --price IN OUT."
        return "ok", f"${read * 1000:.4g} in and ${written * 1000:.4g} out, for a million tokens."

    async def _ask(
        self,
        messages: list[BaseMessage],
        *,
        tools: bool = False,
        on_text: Any = None,
        **options: Any,
    ) -> AIMessage:
        if messages[0].type != "system":
            messages = [_opening(), *messages]
        for is_last in (False, False, True):
            request = Request(messages, [_TOOL] * tools, options, self._allowance, on_text)
            self.requests += 1
            try:
                reply = await asyncio.wait_for(self.guard.sender.send(request), self.seconds)
                break
            except TimeoutError:
                silence = f"No reply came within {self.seconds:g} s. If it is slow, raise --timeout"
                raise _SlowError(Fault("outage", silence)) from None
            except Exception as error:
                fault = self.guard.sender.fault(error)
                if is_last or not await self._get_ready(fault):
                    raise _FailedError(fault) from None
        self._last_prompt = messages
        if refusal := replies.refusal_in(reply):
            raise _FailedError(Fault("declined", refusal))
        self.input_tokens += _tokens_read(reply)
        self.output_tokens += reply.usage_metadata["output_tokens"] if reply.usage_metadata else 0
        return reply

    async def _get_ready(self, fault: Fault) -> bool:
        """Do what a run would do about a limit, and return whether to ask again."""
        if fault.kind == "reply_limit" and fault.limit:
            self._allowance = fault.limit
            return True
        if fault.kind == "rate_limit" and (fault.wait or 0) <= _LONGEST_WAIT:
            await asyncio.sleep(2 if fault.wait is None else fault.wait)
            return True
        # A server may close a kept connection just as it is used again.
        return fault.kind == "outage" and self.requests > 1

    def _lockers_in(self, reply: AIMessage) -> list[Any]:
        calls = [call for call in replies.calls_in(reply)[0] if not call.has_result]
        if calls and self._called is None:
            self._called = self._last_prompt, reply
        return [call.args.get("locker") for call in calls]

    def _advice(self, fault: Fault) -> str:
        if fault.kind != "refused":
            return self.guard.advice(fault).removeprefix(f"{self.guard.name}: ")
        cure = _SERVER_FLAGS if "tool" in fault.text and "choice" in fault.text else ""
        return f"The server refused: {fault.text.rstrip('.')}. {cure}".strip()


def _opening() -> SystemMessage:
    """Return a new one each time, since some servers do not count what they have cached."""
    return SystemMessage(f"{secrets.randbelow(9000) + 1000}. Be brief.")


def _tokens_read(reply: AIMessage) -> int:
    return reply.usage_metadata["input_tokens"] if reply.usage_metadata else 0


def _filler(words: int) -> str:
    """Return text of at least one token for each word."""
    return " ".join(_WORDS[(n * n + n // 8) % len(_WORDS)] for n in range(words))
