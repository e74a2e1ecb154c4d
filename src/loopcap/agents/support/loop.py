"""The support agent's turn: the shared loop, with all that code decides for it."""

import asyncio
import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from langchain_core.messages import AIMessage

from loopcap.agents.support import claims, exchanges, guiding, handoff, replies, tickets
from loopcap.agents.support.examples import CAN_DO
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.agents.support.shop.wording import question
from loopcap.agents.support.tools import ACTIONS
from loopcap.blocking import in_daemon_thread, uninterrupted
from loopcap.errors import UsageError
from loopcap.events import Notice
from loopcap.graphs.loop import Loop, Turn
from loopcap.graphs.transcript import Messages, calling
from loopcap.hooks import ModelRequest
from loopcap.notes import note, request_index
from loopcap.outcome import Ending, Ticket
from loopcap.runtime.run import Run, StopRun
from loopcap.store import tickets as ticket_store
from loopcap.store.database import Database
from loopcap.store.records import Call

MAX_STALLED = 3
_LOOKUP_SECONDS = 10


@dataclass
class SupportNotes:
    written_by_code: bool = False
    news: str | None = None  # what operators wrote, which stands before the answer


@dataclass(kw_only=True)
class SupportLoop(Loop):
    desk: Desk

    def bind(self, run: Run, customer_id: str | None, messages: Messages) -> Run:
        """Give the tools what no model may set: whose orders, and the customer's own words."""
        if not customer_id:
            raise UsageError("The support graph needs a customer_id in its input.")
        *before, now = exchanges.split(messages)
        said = {"message": now.request, "last_answer": exchanges.last_answer(before)}
        passages = (
            1 if self.model.profile.needs_grounding else 3
        )  # A small model's results go out as they are.
        run.context = {**run.context, "customer_id": customer_id, "passages": passages, **said}
        return run

    async def turn(self, run: Run, messages: Messages) -> Turn:
        # A customer cannot say whether an action happened, so the shop's people are asked.
        if lost := [call for call in run.calls.values() if call.state == "unknown"]:
            behind = [call for call in run.calls.values() if not call.has_result]
            for call in behind:
                call.settle("dropped" if call in lost else "closed", call.result or "Not run.")
            run.progress.stop = "unconfirmed"
            await run.commit(calls=behind)
            return Turn()
        turn = await super().turn(run, messages)
        if turn.ending and turn.ending.status == "answered":
            thread = exchanges.split([*messages, *turn.messages, AIMessage(turn.ending.answer)])
            if exchanges.stalled(thread) >= MAX_STALLED:
                run.progress.stop = "no_progress"
        return turn

    async def decide(self, run: Run, messages: Messages) -> AIMessage | None:
        calls = list(run.calls.values())
        if not calls:
            return await self._opening(run, messages)
        for call in calls:
            if call.tool == "escalate_to_human" and call.state == "done":
                raise StopRun("requested")
            if call.state == "failed" and call.result.startswith(f"Error: {NeedsPerson.MARK}"):
                raise StopRun("needs_person")
            if call.edited and run.journal is None:  # A plain graph cannot wait for a yes.
                raise StopRun("needs_person")
        was_decided = any(call.edited and call.state != "closed" for call in calls)
        if (was_decided or self.model.profile.needs_grounding) and (found := _findings(calls)):
            run.state(SupportNotes).written_by_code = True
            return AIMessage(found)
        return None

    async def _opening(self, run: Run, messages: Messages) -> AIMessage | None:
        if run.usage.cycles:
            return None
        if await uninterrupted(self._holding_ticket, run):
            raise StopRun("held")
        *before, now = exchanges.split(messages)
        if replies.wants_person(now.request):
            return calling(("escalate_to_human", {}))
        if self.model.profile.needs_grounding:
            orders = await self._orders(run)
            return await in_daemon_thread(guiding.settle, now.request, before, orders)
        return None

    async def ask(self, run: Run, prompt: ModelRequest) -> AIMessage:
        if self.model.profile.needs_grounding:
            prompt = await in_daemon_thread(guiding.narrowed, prompt, run.context["message"])
        else:
            unread = await uninterrupted(tickets.unread_replies, self.desk.db, run.id)
            told = [note(f"A person on our team wrote to the customer: {m.text}") for m in unread]
            start = request_index(prompt.messages)
            messages = [*prompt.messages[:start], *told, *prompt.messages[start:]]
            prompt = replace(prompt, examples=(), messages=messages)
        reply = await super().ask(run, prompt)
        if reply.tool_calls and claims.is_unbacked(reply.text, [], ""):
            # Words beside a call are shown in the trace, before the call has done anything.
            blocks = [] if isinstance(reply.content, str) else reply.content
            reply.content = [b for b in blocks if isinstance(b, dict) and b["type"] != "text"] or ""
        return reply

    async def conclude(self, run: Run, messages: Messages, answer: str) -> Ending:
        if not run.state(SupportNotes).written_by_code:
            calls = list(run.calls.values())
            results = "\n".join(call.result for call in calls if call.state == "done")
            # Orders are fetched only for an answer that would be a false claim without them.
            doubted = partial(
                claims.is_unbacked, answer, results=results, request=run.context["message"]
            )
            if doubted([]) and doubted(await self._orders(run)):
                run.emit(Notice(text="The model claimed an action with no record. Code answers."))
                answer = f"I haven't changed anything. {_findings(calls) or CAN_DO}"
        return await super().conclude(run, messages, answer)

    def question(self, run: Run, waiting: Sequence[Call]) -> str:
        if any(call.tool not in ACTIONS for call in waiting):
            return super().question(run, waiting)
        return question([Proposal(**call.final_args) for call in waiting])

    def confirms(self, message: str, waiting: Sequence[Call]) -> bool | None:
        if any(call.tool not in ACTIONS for call in waiting):
            return None
        meanings = {replies.consent(message, ACTIONS[call.tool]) for call in waiting}
        return meanings.pop() if len(meanings) == 1 else None

    def on_store(self, db: Database) -> Loop:
        desk = copy.copy(self.desk)
        desk.db = db
        return replace(self, desk=desk)

    async def hand_off(self, run: Run, messages: Messages) -> Ending:
        reason = run.progress.stop or "cycles"
        ticket = await uninterrupted(self._holding_ticket, run) if reason == "held" else None
        if ticket is None:
            orders = await self._orders(run)
            ticket = handoff.ticket_for(run, orders, exchanges.split(messages), self.desk.shop)
            if run.journal is None:
                await uninterrupted(ticket_store.file_alone, self.desk.db, run.id, ticket)
        receipts = [c.result for c in run.calls.values() if c.edited and c.state == "done"]
        answer = "\n".join([*receipts, handoff.notice(ticket, reason)])
        return Ending(status="escalated", reason=reason, answer=answer, ticket=ticket)

    async def _orders(self, run: Run) -> list[Order]:
        """The customer's orders, or none if the shop's own system is what fails."""
        with suppress(Exception):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return await in_daemon_thread(self.desk.orders, run.context["customer_id"])
        return []

    def _holding_ticket(self, run: Run) -> Ticket | None:
        with self.desk.db.read() as connection:
            return tickets.open_on(connection, run.thread_id)


def _findings(calls: Sequence[Call]) -> str:
    """The results of the calls, which are already in words for the customer."""
    said = (
        "Okay, I haven't changed anything."
        if call.state == "rejected"
        else call.result.removeprefix("Error: ")
        for call in calls
        if call.state in ("done", "failed", "rejected")
    )
    return "\n".join(dict.fromkeys(said))
