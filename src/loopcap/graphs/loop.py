"""The agent's turn, which every graph shares: ask the model, within the budget, what is next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import BaseModel

from loopcap.budget import Budget
from loopcap.events import Notice, Thought
from loopcap.evidence import unverified
from loopcap.graphs.typed import json_wanted, typed_output
from loopcap.models import replies
from loopcap.models.examples import Example
from loopcap.models.guard import Caller, Prompt
from loopcap.notes import GIVE_UP, LAST_TURN, REPEATED, is_request, note, request_index
from loopcap.outcome import Ending
from loopcap.runtime import endings
from loopcap.runtime.run import Run, StopRunError
from loopcap.store.records import Call
from loopcap.text import brief, storable
from loopcap.tools.admit import admit
from loopcap.tools.paging import read_result
from loopcap.tools.tool import Tool

STALE_TURNS = 3
Messages = Sequence[BaseMessage]


@dataclass
class Turn:
    """What one visit of the agent node adds. Without an ending, there are calls to run."""

    messages: list[BaseMessage] = field(default_factory=list)
    ending: Ending | None = None


@dataclass
class Loop:
    """A ready agent subclasses this and overrides the methods under "What code decides"."""

    caller: Caller
    tools: Mapping[str, Tool]
    budget: Budget
    instructions: str = ""
    examples: Sequence[Example] = ()
    output_type: type[BaseModel] | None = None

    @property
    def reads_replies(self) -> bool:
        """Whether a typed yes can approve a call."""
        return type(self).confirms is not Loop.confirms

    async def turn(self, run: Run, messages: Messages) -> Turn:
        """Go on until there are calls to run, an answer, a wait or a stop."""
        if unfinished := _unfinished_calls(run, messages):
            if not run.is_blocked(unfinished):
                return Turn()
            waiting = [call for call in unfinished if call.waits]
            return Turn(ending=Ending(status="waiting", answer=self.question(run, waiting)))
        if run.journal is None:
            messages = _mended(messages)
        turn = Turn()
        try:
            while not run.progress.stop:
                if await self._cycle(run, [*messages, *turn.messages], turn):
                    return turn
        except StopRunError as stop:
            run.progress.stop, run.progress.detail = stop.reason, stop.detail
        turn.ending = endings.stopped(run)
        return turn

    async def _cycle(self, run: Run, messages: Messages, turn: Turn) -> bool:
        """Get one reply and act on it. Return False if it was a mistake or stopped the run."""
        limit = "tool_calls" if run.usage.tool_calls >= run.budget.tool_calls else None
        if _is_stuck(messages):
            raise StopRunError("loop")
        if (reply := await self.decide(run, messages)) is None:
            limit = "cycles" if run.usage.cycles + 1 >= run.budget.cycles else limit
            reply = await self.ask(run, self._prompt(messages, is_last=limit is not None))
        text = replies.text_of(reply)
        asked, ids = replies.calls_in(reply)
        if asked:
            if thought := text or reply.additional_kwargs.get("reasoning"):
                run.emit(Thought(text=brief(storable(str(thought)), 400)))
            calls = admit(run, {**self.tools, **_PAGER}, asked, stopping=limit is not None)
            run.progress.stop = limit
            turn.messages.append(replies.with_calls(reply, calls, ids))
            if run.journal is None and any(old.id == reply.id for old in messages):
                turn.messages[-1].id = None  # A server reused it, and LangGraph would overwrite.
            await run.commit(turn.messages[-1:], calls)
            return limit is None
        if GIVE_UP in text and (limit or text.strip("*`. ") == GIVE_UP):
            raise StopRunError(limit or "loop")
        if mistake := replies.mistake_in(reply, self.tools):
            run.emit(Notice(text=f"To the model: {mistake}"))
            turn.messages += _correction(messages, text, mistake)
            await run.commit(turn.messages[-2:])
            return False
        turn.ending = await self.conclude(run, messages, text)
        return True

    def _prompt(self, messages: Messages, *, is_last: bool) -> Prompt:
        if is_last and self.output_type:  # No cycle is left to ask for the JSON in.
            messages = [*messages, note(f"{LAST_TURN} {json_wanted(self.output_type)}")]
        elif is_last:
            messages = [*messages, note(LAST_TURN)]
        return Prompt(
            self.instructions,
            messages,
            tools=[tool.offer for tool in self.tools.values()],
            pager=read_result.offer,
            examples=self.examples,
            # An answer that code reviews is not shown before that.
            streams=type(self).conclude is Loop.conclude,
        )

    def unverified(self, run: Run, messages: Messages, answer: str) -> list[str]:
        ran = (call for call in run.calls.values() if call.state in ("done", "failed"))
        sources = [self.instructions]
        sources += [m.text for m in messages if is_request(m) or m.type == "system"]
        sources += [text for call in ran for text in (call.result, str(call.edited or ""))]
        earlier = (m for m in messages[: request_index(messages)] if m.type == "tool")
        sources += [m.text for m in earlier if m.response_metadata.get("state") != "closed"]
        return unverified(answer, sources)

    # What code decides

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        """The next reply, if code knows it. It costs no cycle and loads no model."""
        return None

    async def ask(self, run: Run, prompt: Prompt) -> AIMessage:
        """Get the model's reply."""
        return await self.caller.ask(run, prompt)

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        """Make the ending from an answer."""
        ending = Ending(status="answered", answer=answer)
        ending.unverified = self.unverified(run, messages, answer)
        if self.output_type:
            ending.output = await typed_output(run, self.caller, self.output_type, messages, answer)
        return ending

    def question(self, run: Run, waiting: Sequence[Call]) -> str:
        """What to say while calls wait for a person."""
        return endings.waiting(waiting)

    def confirms(self, message: str, waiting: Sequence[Call]) -> bool | None:
        """Whether a new message is a yes or a no to the calls that wait for approval."""
        return None


_PAGER = {read_result.name: read_result}


def calling(*calls: tuple[str, dict[str, Any]], thought: str = "") -> AIMessage:
    """A reply that asks for tools, for `Loop.decide` to return."""
    asked = [{"id": None, "name": name, "args": args} for name, args in calls]
    return AIMessage(thought, tool_calls=asked)


def closing(run: Run, messages: Messages, ending: Ending) -> list[BaseMessage]:
    """The messages that end a run: results for calls that never ran, and the answer."""
    if ending.status == "waiting":
        return []
    results = [call.message() for call in _unfinished_calls(run, messages)]
    marks = ending.model_dump(include={"status", "reason", "output", "unverified"})
    return [*results, AIMessage(ending.answer, response_metadata=marks)]


def _unfinished_calls(run: Run, messages: Messages) -> list[Call]:
    """The calls of the last turn, if their results are not in the history yet."""
    asked = getattr(messages[-1], "tool_calls", ()) if messages else ()
    return [run.calls[call["id"]] for call in asked if call["id"] in run.calls]


def _mended(messages: Messages) -> Messages:
    """Give a result to each call that a saver kept without one, after a crash or an interrupt."""
    answered = {getattr(message, "tool_call_id", None) for message in messages}
    mended: list[BaseMessage] = []
    for message in messages:
        mended.append(message)
        for asked in message.tool_calls if isinstance(message, AIMessage) else ():
            if asked["id"] not in answered:
                lost = "This call was interrupted. Nobody knows whether it happened."
                mended.append(ToolMessage(lost, tool_call_id=asked["id"], status="error"))
    return mended


def _is_stuck(messages: Messages) -> bool:
    """Whether the last turns brought nothing but warnings about repeats."""
    stale = 0
    for message in reversed(messages):
        if message.type == "ai":
            stale += 1
        elif not message.text.endswith(REPEATED):
            return False
        if stale == STALE_TURNS:
            return True
    return False


def _correction(messages: Messages, said: str, mistake: str) -> list[BaseMessage]:
    again = any(m.content == mistake for m in messages[request_index(messages) :])
    told = note(f"{mistake} {REPEATED}" if again else mistake)
    return [AIMessage(brief(said, 500) or "(nothing)"), told]
