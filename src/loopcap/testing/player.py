"""Today's agent with its model and its tools swapped for one run of a recording."""

import asyncio
import copy
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, BaseMessage

from loopcap.agents.support.loop import SupportLoop
from loopcap.blocking import uninterrupted
from loopcap.errors import ToolError
from loopcap.models.guard import Caller, Prompt
from loopcap.outcome import Ending
from loopcap.program import Program
from loopcap.runtime.run import Run, StopRunError
from loopcap.store import inbox
from loopcap.store.database import Database
from loopcap.store.records import Call
from loopcap.testing.recording import Ended, RecordedRun, Reply, Stop
from loopcap.testing.scripted import ScriptedModel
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
    run: Run = field(init=False)

    @property
    def next_ending(self) -> Ended | None:
        return next((e for e in self._ahead() if isinstance(e, Ended)), None)

    def pass_ending(self) -> None:
        ends = (n for n, e in enumerate(self._ahead(), self.position + 1) if isinstance(e, Ended))
        self.position = next(ends, len(self.recorded.tape))

    def match_calls(self) -> None:
        self.ids.update(zip((c.id for c in self.recorded.calls), self.run.calls, strict=False))

    async def reply(self) -> AIMessage:
        for entry in self._ahead():
            if isinstance(entry, Ended):
                break
            self.position += 1
            if isinstance(entry, Stop):
                raise StopRunError(entry.reason, entry.detail)
            if isinstance(entry, Reply):
                self.match_calls()
                self.run.usage.cycles += 1
                return AIMessage(**{"content": "", **renamed(entry.message, self.ids)})
        if self._is_cut():
            await self._cancel()
        self.ran_out = True
        raise StopRunError("model_error", "The recording has no reply for this request.")

    async def prepared(self) -> dict[str, Any]:
        then = await self._twin()
        return then.edited if then.edited is not None else await self._failure(then)

    async def result(self) -> str:
        then, ending = await self._twin(), self.next_ending
        if self._time_ran_out_in(then):
            self.run.budget = replace(self.run.budget, seconds=1e-9)
        if ending and ending.waiting.get(then.id) == "unknown":  # A person settles it later.
            then = replace(then, state="unknown")
        return then.result if then.state == "done" else await self._failure(then)

    def _ahead(self) -> list[Any]:
        return self.recorded.tape[self.position :]

    def _is_cut(self) -> bool:
        return self.next_ending is None or self.next_ending.is_cut

    def _calling(self) -> Call:
        key = tool_context.get().idempotency_key
        return self.run.calls[key.rpartition("-")[2]]

    async def _twin(self) -> Call:
        """The recorded call in the place of the one that is being made."""
        now = self._calling()
        self.match_calls()
        for then in self.recorded.calls[now.position : now.position + 1]:
            if (then.tool, renamed(then.args, self.ids)) == (now.tool, now.args):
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
            return following.state == "closed" and "time is used up" in following.result
        is_last = not any(isinstance(entry, Reply) for entry in self._ahead())
        return is_last and self.recorded.ending.reason == "time"

    async def _cancel(self) -> NoReturn:
        """Stop where the recorded run was stopped, once the reads that had finished have too."""
        pairs = list(zip(self.recorded.calls, self.run.calls.values(), strict=False))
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


class _TapeCaller(Caller):
    def __init__(self, player: Player) -> None:
        super().__init__(ScriptedModel())
        self.player = player

    @property
    def small(self) -> bool:
        return self.player.recorded.agent.small

    async def _reply(self, run: Run, prompt: Prompt) -> AIMessage:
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
        try:
            return await self.inner.execute(run, messages)
        finally:
            self.player.match_calls()


def rehearsal(today: Program, player: Player, scratch: Database) -> Rehearsal:
    limits: Any = player.recorded.agent.limits | {"seconds": _NO_DEADLINE, "cost_usd": None}
    loop = replace(
        today.loop,
        caller=_TapeCaller(player),
        tools={name: _stand_in(tool, player) for name, tool in today.loop.tools.items()},
        budget=replace(today.loop.budget, **limits),
    )
    if isinstance(loop, SupportLoop):  # It looks for the thread's tickets in its desk's database.
        loop.desk = copy.copy(loop.desk)
        loop.desk.db = scratch
    inner = replace(today, loop=loop, escalate=today.escalate and (lambda _: None))
    return Rehearsal(loop, today.name, inner=inner, player=player)


def _stand_in(tool: Tool, player: Player) -> Tool:
    """A tool with the same schema and marks, and no way to reach the real one."""

    def played(answer: Function) -> Function:
        async def function(**_: Any) -> Any:
            return await answer()

        # A ready agent tells its own tools from the user's by their module.
        function.__module__ = getattr(tool.function, "__module__", __name__)
        return function

    kept = ("name", "description", "args_schema", "arguments", "read_only", "idempotent")
    return Tool(
        **{name: getattr(tool, name) for name in kept},
        approval=tool.approval,
        function=played(player.result),
        prepare=tool.prepare and played(player.prepared),
    )
