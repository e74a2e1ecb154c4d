"""Today's agent with its model and its tools swapped for one run of a recording."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import update_wrapper
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, RootModel

from loopcap.blocking import call_user, uninterrupted
from loopcap.errors import Ask, ToolError
from loopcap.graphs.intake import WITHHELD
from loopcap.graphs.loop import Loop
from loopcap.graphs.offers import digest_format
from loopcap.graphs.program import Program
from loopcap.hooks import Handler, ModelRequest, RunContext, ToolCall, methods
from loopcap.models.guard import ModelGuard
from loopcap.models.profile import Profile
from loopcap.outcome import Ending
from loopcap.runtime.run import Run, StopRun
from loopcap.store import inbox
from loopcap.store.records import Call
from loopcap.testing.recording import Ended, Instructions, Offer, RecordedRun, Reply, Returned, Stop
from loopcap.testing.scripted import ScriptedModel
from loopcap.tools.parameters import call_id
from loopcap.tools.subagent import SubAgent
from loopcap.tools.tool import Function, Tool, tool_context

_ID = re.compile(r"\b(?:c[a-z0-9]{8}|run_[a-z0-9]{12}|T-[A-Z0-9]{12})\b")
NO_RESULT = "The recording has no result for this call."
_NO_DEADLINE = 3600
_SIBLING_POLLS = 100


def renamed(data: Any, ids: Mapping[str, str]) -> Any:
    """JSON data with other ids of calls, runs and tickets."""
    return json.loads(_ID.sub(lambda found: ids.get(found[0], found[0]), json.dumps(data)))


@dataclass
class Player:
    """Answers for the model and the tools, from the tape up to the next pause or end."""

    recorded: RecordedRun
    ids: dict[str, str]  # from recorded to replayed, for the whole thread
    position: int = 0
    ran_out: bool = False  # the agent needed something that was never recorded
    instructed: int = 0
    played: set[str] = field(default_factory=set)  # the calls that a stand-in has answered
    run: Run = field(init=False)

    @property
    def next_ending(self) -> Ended | None:
        return next((e for e in self._ahead() if isinstance(e, Ended)), None)

    def pass_ending(self) -> None:
        ends = (n for n, e in enumerate(self._ahead(), self.position + 1) if isinstance(e, Ended))
        self.position = next(ends, len(self.recorded.tape))

    def match_calls(self) -> None:
        self.ids.update(zip((c.id for c in self.recorded.calls), self.run.ledger, strict=False))

    async def reply(self) -> AIMessage:
        for entry in self._ahead():
            if isinstance(entry, Ended):
                break
            self.position += 1
            if isinstance(entry, Stop):
                raise StopRun(entry.reason, entry.detail)
            if isinstance(entry, Reply):
                self.match_calls()
                self.run.usage.cycles += 1
                return AIMessage(**{"content": "", **renamed(entry.message, self.ids)})
        if self._is_cut():
            await self._cancel()
        self.ran_out = True
        raise StopRun("model_error", "The recording has no reply for this request.")

    async def prepared(self) -> dict[str, Any]:
        then = await self._twin()
        return then.edited if then.edited is not None else await self._failure(then)

    async def result(self) -> Any:
        then, ending = await self._twin(), self.next_ending
        if self._time_ran_out_in(then):
            self.run.shared.progress.clock_from = -_NO_DEADLINE
        waits_as = ending.waiting.get(then.id) if ending else None  # A person settles it later.
        if waits_as == "question":
            raise Ask(then.result if then.state == "question" else "(answered later)")
        if waits_as == "unknown":
            then = replace(then, state="unknown")
        for entry in self.recorded.tape:
            if isinstance(entry, Returned) and entry.position == then.position and then.ran:
                self.run.shared.caches["returned", self._calling().id] = entry.value
        if then.state != "done":
            await self._failure(then)
        return {"none": None, "empty": ""}.get(then.code, then.result)

    def instructions(self) -> str:
        """Return what the instructions function gave when it was next asked."""
        texts = [entry.text for entry in self.recorded.tape if isinstance(entry, Instructions)]
        self.instructed += 1
        return texts[self.instructed - 1] if self.instructed <= len(texts) else ""

    async def wrap_tool_call(self, ctx: RunContext, call: ToolCall, call_next: Handler) -> Any:
        """Go around the agent's hooks, since a recorded result has been through them once."""
        said = await call_next(call)
        now = self.run.ledger[call.id]
        was_played = call.id in self.played and now.state == "done" and not now.code
        return self.recorded.calls[now.position].result if was_played else said

    def _ahead(self) -> list[Any]:
        return self.recorded.tape[self.position :]

    def _is_cut(self) -> bool:
        return self.next_ending is None or self.next_ending.is_cut

    def _calling(self) -> Call:
        return self.run.ledger[call_id(tool_context.get())]

    async def _twin(self) -> Call:
        """The recorded call in the place of the one that is being made."""
        now = self._calling()
        self.match_calls()
        for then in self.recorded.calls[now.position : now.position + 1]:
            if (then.tool, renamed(then.args, self.ids)) == (now.tool, now.args):
                self.played.add(now.id)
                return then
        return replace(now, state="closed", edited=None)

    async def _failure(self, then: Call) -> NoReturn:
        if then.state == "failed":
            raise ToolError(then.result.removeprefix("Error: "))
        if self._is_cut():
            if then.state == "closed":  # It had not started, so it must not end as unknown.
                self._calling().state = "asked"
                await self.run.commit(calls=[self._calling()])
            await self._cancel()
        if then.state in ("unknown", "dropped"):
            raise TimeoutError("the recording has no result either")
        self.ran_out = True
        raise ToolError(NO_RESULT)

    def _time_ran_out_in(self, then: Call) -> bool:
        for following in self.recorded.calls[then.position + 1 : then.position + 2]:
            return following.code == "time"
        is_last = not any(isinstance(entry, Reply) for entry in self._ahead())
        return is_last and self.recorded.ending.reason == "time"

    async def _cancel(self) -> NoReturn:
        """Stop where the recorded run was stopped, once the reads that had finished have too."""
        pairs = list(zip(self.recorded.calls, self.run.ledger.values(), strict=False))
        for _ in range(_SIBLING_POLLS):
            if not any(then.state == "done" and now.state == "asked" for then, now in pairs):
                break
            await asyncio.sleep(0.01)
        assert self.run.journal is not None
        lease = self.run.journal.lease
        await uninterrupted(inbox.ask_cancel, lease.db, self.run.thread_id, self.run.id)
        await self.run.commit()
        lease.interrupt()
        await asyncio.Event().wait()
        raise AssertionError("unreachable")


class _TapeGuard(ModelGuard):
    def __init__(self, player: Player) -> None:
        super().__init__(ScriptedModel())
        self.player = player

    @property
    def profile(self) -> Profile:
        facts = self.player.recorded.agent.profile
        return Profile(**{name: facts[name] for name in vars(Profile()).keys() & facts})

    async def _reply(self, run: Run, request: ModelRequest) -> AIMessage:
        return await self.player.reply()


@dataclass(kw_only=True)
class Rehearsal(Program):
    """Runs an agent's graph, and nothing that the agent does after a run, such as a webhook."""

    inner: Program
    player: Player

    def owner(self, context: Mapping[str, Any]) -> str | None:
        return self.inner.owner(context)

    async def execute(self, run: Run, messages: list[BaseMessage]) -> Ending:
        self.player.run = run
        offers = [entry for entry in self.player.recorded.tape if isinstance(entry, Offer)]
        digest_format.set(offers[0].format if offers else 2)
        try:
            ending = await self.inner.execute(run, messages)
        finally:
            self.player.match_calls()
        ending.output = _as_recorded(run.output, ending.output, self.player.recorded.ending.output)
        return ending


def rehearsal(today: Program, player: Player) -> Rehearsal:
    limits: Any = player.recorded.agent.limits | {"seconds": _NO_DEADLINE, "cost_usd": None}

    def played(loop: Loop) -> Loop:
        tools = {
            name: tool if isinstance(tool, SubAgent) else _stand_in(tool, player)
            for name, tool in loop.tools.items()
        }
        loop = replace(loop, model=_TapeGuard(player), tools=tools)
        if callable(loop.instructions):
            loop.instructions = update_wrapper(lambda _: player.instructions(), loop.instructions)
        return loop

    inner = today.mapped(played)
    inner.loop.budget = replace(inner.loop.budget, **limits)
    inner.loop.hooks = [player, *inner.loop.hooks]
    # The recorded messages have been through `on_message`, so only its other effects count.
    outer = replace(inner.loop, hooks=list(map(_Heard, methods(inner.loop.hooks, "on_message"))))
    escalate = today.escalate and (lambda _: None)
    return Rehearsal(outer, today.name, escalate, inner=inner, player=player)


@dataclass
class _Heard:
    hook: Function

    async def on_message(self, ctx: RunContext, text: str) -> None:
        if text == WITHHELD:
            raise RuntimeError("the hook failed on the day")
        await call_user(self.hook, ctx, text)


def _as_recorded(value: Any, now: Any, then: Any) -> Any:
    """Return the typed output `now`, with what differs in every run as it was `then`: a made-up
    default such as an id or the time, and the order of a set."""
    if isinstance(value, RootModel):
        return _as_recorded(value.root, now, then)
    if isinstance(value, set | frozenset) and isinstance(then, list):
        return then if sorted(now, key=repr) == sorted(then, key=repr) else now
    if isinstance(value, list | tuple) and isinstance(then, list) and len(then) == len(value):
        return [_as_recorded(*items) for items in zip(value, now, then, strict=False)]
    if not (isinstance(now, dict) and isinstance(then, dict)):
        return now
    parts = value if isinstance(value, dict) else {}
    if isinstance(value, BaseModel):
        for name, info in type(value).model_fields.items():
            key = info.serialization_alias or name
            parts[key] = getattr(value, name)
            if info.default_factory and name not in value.model_fields_set and key in then:
                now = {**now, key: then[key]}
    return {key: _as_recorded(parts.get(key), item, then.get(key)) for key, item in now.items()}


def _stand_in(tool: Tool, player: Player) -> Tool:
    """Make a tool with the same schema and marks, and no way to reach the real one."""

    def played(answer: Function) -> Function:
        async def function(**_: Any) -> Any:
            return await answer()

        # A ready agent tells its own tools from the user's by their module.
        function.__module__ = getattr(tool.function, "__module__", __name__)
        return function

    kept = ["name", "description", "args_schema", "arguments", "returns"]
    kept += ["read_only", "idempotent", "repeatable", "when", "approval"]
    return Tool(
        **{name: getattr(tool, name) for name in kept},
        function=played(player.result),
        prepare=tool.prepare and played(player.prepared),
    )
