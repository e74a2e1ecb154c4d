"""The agent's turn, which every graph shares: ask the model, within the budget, what is next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from loopcap import hooks
from loopcap.blocking import is_ours
from loopcap.budget import Budget
from loopcap.errors import Retry, UsageError
from loopcap.events import Notice, Thought
from loopcap.graphs import offers, transcript
from loopcap.graphs.nodes import unstreamed
from loopcap.graphs.transcript import Messages
from loopcap.graphs.typed import json_wanted, typed_output
from loopcap.hooks import ModelRequest, RunContext
from loopcap.models import replies
from loopcap.models.examples import Example
from loopcap.models.guard import DEFAULT_WINDOW, ModelGuard
from loopcap.notes import GIVE_UP, LAST_TURN, note
from loopcap.outcome import Ending
from loopcap.runtime import endings
from loopcap.runtime.run import Run, StopRun
from loopcap.store.records import Call, results_of
from loopcap.text import brief, storable, storable_json
from loopcap.tools.admit import admit
from loopcap.tools.guard import ToolGuard, is_offered, run_turn
from loopcap.tools.tool import Tool

Instructions = str | Callable[[RunContext], Any]


@dataclass
class Turn:
    """What one visit of the agent node adds. Without an ending, there are calls to run."""

    messages: list[BaseMessage] = field(default_factory=list)
    ending: Ending | None = None
    is_correction: bool = False  # the model is told of a mistake, and asked again
    reply_id: str | None = None  # of the model's message that holds the answer


@dataclass
class Loop:
    """A model, its tools and its hooks. The cycle comes first, and then what it is made of."""

    model: ModelGuard
    tools: Mapping[str, Tool]
    budget: Budget
    instructions: Instructions = ""
    examples: Sequence[Example] = ()
    output_type: type[BaseModel] | None = None
    hooks: Sequence[object] = ()
    deps: Any = field(default=None, repr=False)
    name: str = "agent"

    async def turn(self, run: Run, messages: Messages) -> Turn:
        """Go on until there are calls to run, an answer, a wait or a stop."""
        if transcript.unfinished_calls(run, messages):
            return Turn(ending=self.wait(run) if run.is_paused else None)
        messages = messages if run.journal else transcript.mended(messages)
        added: list[BaseMessage] = []
        try:
            while not run.progress.stop:
                step = await self.cycle(run, [*messages, *added])
                added += step.messages
                if not (step.is_correction or run.progress.stop):
                    return Turn(added, step.ending, reply_id=step.reply_id)
        except StopRun as stop:
            return Turn(added, endings.stopped(run, stop))
        return Turn(added, endings.stopped(run))

    async def cycle(self, run: Run, messages: Messages) -> Turn:
        """Get one reply, and take it as calls to run, a mistake to correct, or the answer."""
        if transcript.is_stuck(messages):
            raise StopRun("loop")
        spent, tools = run.usage.cycles, await self.offered(run, messages)
        limit = "tool_calls" if run.usage.tool_calls >= run.budget.tool_calls else None
        limit = "cycles" if spent + 1 >= run.budget.cycles else limit
        reply = await self.ask_model(run, await self._request(run, messages, tools, limit))
        if limit == "cycles" and run.usage.cycles == spent:
            limit = None  # A hook replied, so the last cycle is still to come.
        if (turn := await self._take_calls(run, messages, reply, tools, limit)) is not None:
            return turn
        text = replies.text_of(reply)
        if GIVE_UP in text and (limit or text.strip("*`. ") == GIVE_UP):
            raise StopRun(limit or "loop")
        if not (mistake := replies.mistake_in(reply, tools, messages)):
            try:
                ending = await self.conclude(run, messages, text)
                return Turn(ending=ending, reply_id=reply.id if ending.answer == text else None)
            except Retry as retry:
                mistake = storable(str(retry.reason))
        return await self._correct(run, messages, text, mistake, spent)

    async def results(self, run: Run, state: Mapping[str, Any]) -> list[BaseMessage]:
        """Run the last turn's calls. Their results enter the history together, or not yet."""
        turn = transcript.unfinished_calls(run, state["messages"])
        try:
            run.is_paused = not await self.run_calls(run, turn, state)
        except StopRun as stop:
            await endings.close_calls(run, turn, stop)
            run.is_paused = not all(call.has_result for call in turn)
        return [] if run.is_paused else results_of(turn)

    async def run_calls(self, run: Run, calls: Sequence[Call], state: Mapping[str, Any]) -> bool:
        """Take calls through the tool guard. Return whether all of them have their results."""
        ctx, guards = await self.context(run, state.get("messages", ())), []
        for call in calls:
            if tool := self.callable_tools.get(call.tool):
                guards.append(ToolGuard(run, ctx, self, tool, call, state))
            elif not (call.has_result or call.waits):  # The agent has lost the tool since.
                known = ", ".join(self.tools) or "none"
                call.settle_as(
                    "cut_off" if call.state == "running" else "no_tool", call.tool, known
                )
                run.emit(call.finished())
                await run.commit(calls=[call])
        is_orphaned = any(call.waits and call.tool not in self.callable_tools for call in calls)
        await run_turn(guards, is_held=is_orphaned)
        return all(call.has_result for call in calls)

    @property
    def shows_drafts(self) -> bool:
        """An answer that a user's or a ready agent's code reviews is not shown before that."""
        return all(map(is_ours, hooks.methods(self.hooks, "review_answer")))

    async def ask_model(self, run: Run, request: ModelRequest) -> AIMessage:
        """Get the model's reply, through the hooks and the model guard."""
        ctx = await self.context(run, request.messages)
        offers.record(run, request, ctx.instructions, self.instructions)
        wrappers = hooks.methods(self.hooks, "wrap_model_call")
        request = replace(request, messages=list(request.messages), tools=list(request.tools))
        if self._advising_tools:
            listed = {offer["function"]["name"] for offer in request.tools}
            advice = {t.instructions: None for t in self._advising_tools if t.name in listed}
            request.instructions = "\n\n".join([request.instructions, *advice])
        with unstreamed(not request.streams or ctx.profile.needs_grounding):
            reply = await hooks.wrap(ctx, wrappers, partial(self.model.ask, run), request)
        if not isinstance(reply, AIMessage | str):
            raise UsageError(f"wrap_model_call returned {reply!r:.40}. Return the model's reply.")
        return AIMessage(reply) if isinstance(reply, str) else reply

    async def context(self, run: Run, messages: Messages) -> RunContext:
        ctx = RunContext(run, self.name, self.deps, self.model.current(run).profile)
        ctx.messages = messages
        ctx.instructions = await offers.instructions(run, ctx, self.instructions)
        return ctx

    def wait(self, run: Run) -> Ending:
        return Ending(status="waiting", answer=endings.waiting(run.waiting))

    @cached_property
    def callable_tools(self) -> dict[str, Tool]:
        """The agent's tools, and those that its hooks offer when they see fit."""
        brought = (tool for hook in self.hooks for tool in getattr(hook, "hidden_tools", ()))
        return {**{tool.name: tool for tool in brought}, **self.tools}

    @cached_property
    def _advising_tools(self) -> list[Tool]:
        return [tool for tool in self.tools.values() if tool.instructions]

    async def offered(self, run: Run, messages: Messages) -> Mapping[str, Tool]:
        if not any(tool.when for tool in self.tools.values()):
            return self.tools
        ctx = await self.context(run, messages)
        return {name: t for name, t in self.tools.items() if await is_offered(run, ctx, t)}

    async def _request(
        self, run: Run, messages: Messages, tools: Mapping[str, Tool], limit: str | None
    ) -> ModelRequest:
        ctx = await self.context(run, messages)
        if limit and self.output_type:  # No cycle is left to ask for the JSON in.
            messages = [*messages, note(f"{LAST_TURN} {json_wanted(self.output_type)}")]
        elif limit:
            messages = [*messages, note(LAST_TURN)]
        streams = self.shows_drafts
        listed = [tool.offer for tool in tools.values()]
        return ModelRequest(ctx.instructions, messages, listed, None, self.examples, {}, streams)

    async def _take_calls(
        self,
        run: Run,
        messages: Messages,
        reply: AIMessage,
        tools: Mapping[str, Tool],
        limit: str | None,
    ) -> Turn | None:
        asked, ids = replies.calls_in(reply)
        if not asked:
            return None
        if thought := replies.text_of(reply) or reply.additional_kwargs.get("reasoning"):
            run.emit(Thought(text=brief(storable(str(thought)), 400)))
        hidden = {name: t for name, t in self.callable_tools.items() if name not in self.tools}
        calls = admit(run, {**tools, **hidden}, asked, stopping=limit is not None)
        run.progress.stop = limit
        kept = replies.with_calls(reply, calls, ids)
        if run.journal is None and any(old.id == reply.id for old in messages):
            kept.id = None  # A server reused it, and LangGraph would overwrite the older message.
        if all(call.has_result for call in calls):
            await run.commit([kept], calls)
        else:
            run.stage(kept, calls)
        return Turn([kept])

    async def _correct(
        self, run: Run, messages: Messages, said: str, mistake: str, spent: int
    ) -> Turn:
        send_back(run, mistake, spent)
        correction = transcript.correction(messages, said, mistake)
        await run.commit(correction)
        return Turn(correction, is_correction=True)

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        """Make the ending from an answer, unless a hook raises Retry."""
        ctx = await self.context(run, messages)
        for review in hooks.methods(self.hooks, "review_answer"):
            said = await run.call(review, ctx, answer)
            if isinstance(said, Retry):
                raise said
            if not (isinstance(said, str) and said.strip()):
                raise UsageError(f"review_answer returned {said!r:.40}. Return the answer.")
            answer = storable(said)
        if ctx.footnotes:
            answer = storable("\n".join([answer, "", *ctx.footnotes]))
        ending = Ending(status="answered", answer=answer, unverified=ctx.unverified)
        if self.output_type is None:
            return ending.model_copy(update={"output": storable_json(ctx.output)})
        window = ctx.profile.window or DEFAULT_WINDOW
        return await typed_output(run, self.ask_model, self.output_type, messages, ending, window)


def send_back(run: Run, mistake: str, cycles_before: int) -> None:
    """Trace a correction. It costs a cycle even if a hook gave the reply, so that it ends."""
    if run.usage.cycles == cycles_before:
        if cycles_before >= run.budget.cycles:
            raise StopRun("cycles")
        run.usage.cycles += 1
    run.emit(Notice(text=f"To the model: {mistake}"))
