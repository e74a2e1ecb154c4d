"""The support agent's hook. A model reads each message, and code does the rest."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap import ModelRequest, RunContext
from loopcap.agents.replies import calling
from loopcap.agents.support import (
    claims,
    exchanges,
    handoff,
    offering,
    phrases,
    planning,
    prompts,
    reading,
    replies,
    tickets,
    transcript,
)
from loopcap.agents.support.exchanges import Exchange, Made
from loopcap.agents.support.shop import naming
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.state import SupportNotes
from loopcap.agents.support.tools import ACTIONS, ESCALATE, fault
from loopcap.flow import Ticket

CallNext = Callable[[ModelRequest], Awaitable[AIMessage]]

STORE_SECONDS = 60
_RECENT = 4  # exchanges, among which a third answer of the same kind goes to a person
_NOTHING_NEW = "I have nothing newer than this: {}\nIf that doesn't help, ask me for a person."


@dataclass(eq=False)
class Conversation:
    desk: Desk

    async def on_message(self, ctx: RunContext, text: str) -> None:
        """Decide a yes or a no without the model. Any other message leaves the offer standing."""
        if ctx.pending and all(c.tool in ACTIONS and c.kind == "approval" for c in ctx.pending):
            meanings = {replies.consent(text, ACTIONS[call.tool]) for call in ctx.pending}
            ctx.confirmed = meanings.pop() if len(meanings) == 1 else None
            ctx.state(SupportNotes).standing = [call.args for call in ctx.pending]

    async def wrap_model_call(
        self, ctx: RunContext, request: ModelRequest, call_next: CallNext
    ) -> AIMessage:
        if not request.tools:  # A translation.
            return await call_next(request)
        notes = ctx.state(SupportNotes)
        *before, now = exchanges.split(ctx.messages)
        if not (now.calls or ctx.usage.cycles):
            if ctx.db and await self.holding(ctx):
                ctx.stop("held")
            if replies.wants_person(now.request):
                return calling([(ESCALATE, {})])
        repeats = sum(old.results == now.results for old in before[-_RECENT:] if _looked_up(old))
        if reason := handoff.reason_for(now.calls) or ("no_progress" if repeats == 2 else None):
            if reason != "no_progress":
                helpful = [c for c in now.calls if c.state == "done" or c.tool != "search_policy"]
                notes.lead = await report(ctx, helpful, call_next)
            ctx.stop(reason)
        was_asked = notes.asked or any(call.is_decided for call in now.calls)
        if now.calls and (was_asked or ctx.profile.grammars):
            return await self._answer(ctx, now.calls, call_next, is_repeat=repeats > 0)
        orders = await self._orders(ctx, [*before, now])
        if ctx.profile.grammars:
            return await self._read(ctx, request, orders, call_next)
        return await self._converse(ctx, request, orders, call_next)

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        """Replace a model's claim of an action. Only code reports one."""
        now = exchanges.split(ctx.messages)[-1]
        is_models = not ctx.state(SupportNotes).written_by_code
        if is_models and claims.is_unbacked(answer, "\n".join(now.results), now.request):
            ctx.notice("The model claimed an action in its own words. Code answers.")
            found = "\n".join(_findings(now.calls)) or "Tell me what you would like me to do."
            return f"I haven't changed anything. {found}"
        return answer

    async def holding(self, ctx: RunContext) -> tuple[Ticket, int] | None:
        where = (ctx.db, ctx.thread_id, ctx.run_id)
        return await ctx.call(tickets.holding, *where, seconds=STORE_SECONDS)

    async def news(self, ctx: RunContext) -> str:
        """Return what operators have written since the customer's previous message."""
        if ctx.db is None:
            return ""
        unread = await ctx.call(tickets.unread_replies, ctx.db, ctx.run_id, seconds=STORE_SECONDS)
        language = ctx.state(SupportNotes).language
        lines = (phrases.say(language, "wrote", author=m.author, text=m.text) for m in unread)
        return "".join(f"{line}\n\n" for line in lines)

    async def _read(
        self, ctx: RunContext, request: ModelRequest, orders: list[Order], call_next: CallNext
    ) -> AIMessage:
        """Have the model list the message's requests under a grammar, and make their calls."""
        notes = ctx.state(SupportNotes)
        *before, now = exchanges.split(request.messages)
        standing = [Proposal(**pinned) for pinned in notes.standing]
        turns: list[BaseMessage] = []
        for shown, written in prompts.DEMONSTRATIONS:
            turns += [HumanMessage(shown), AIMessage(written)]
        is_reply = bool(standing) or any(exchange.offer for exchange in before[-2:])
        grammar = reading.grammar(orders, now.request, is_reply=is_reply)
        options = {"grammar": grammar, "fixed_turns": len(turns)}
        turns.append(HumanMessage(transcript.write(orders, before, standing, now.request)))
        instructions = prompts.READING + request.instructions.replace(prompts.INSTRUCTIONS, "")
        reply = await call_next(ModelRequest(instructions, turns, options=options))
        language, requests = reading.parse(reply.text)
        if not requests:
            return AIMessage("")  # The loop asks again, as far as the cap allows.
        notes.language = phrases.language_of(language)
        situation = planning.Situation(orders, before, now.request, bool(standing))
        calls, notes.remark = planning.plan(requests, situation)
        return calling(calls, reply.text) if calls else await self._answer(ctx, [], call_next)

    async def _converse(
        self, ctx: RunContext, request: ModelRequest, orders: list[Order], call_next: CallNext
    ) -> AIMessage:
        """Let the model call the tools itself, and add the open offer if it passes that by."""
        notes = ctx.state(SupportNotes)
        *before, now = exchanges.split(ctx.messages)
        standing = [] if now.calls else [Proposal(**pinned) for pinned in notes.standing]
        narrowed = offering.narrowed(request, orders, standing, await self.news(ctx))
        reply, language, drops = offering.taken_apart(await call_next(narrowed))
        notes.language = language or notes.language
        if drops and not reply.tool_calls:
            notes.written_by_code = True
            return AIMessage(phrases.say(notes.language, "unchanged"))
        is_claim = claims.is_unbacked(reply.text, "", now.request)
        tools = {call["name"] for call in reply.tool_calls}
        is_last = ctx.usage.cycles >= ctx.budget.cycles
        if standing and before and not (drops or is_last or tools & {*ACTIONS, ESCALATE}):
            notes.remark = "" if tools or is_claim else reply.text
            again = calling(before[-1].offer).tool_calls
            reply = offering.with_calls(reply, [*reply.tool_calls, *again])
        if reply.tool_calls and is_claim:
            # Words beside a call are shown in the trace, before the call has done anything.
            blocks = [] if isinstance(reply.content, str) else reply.content
            reply.content = [b for b in blocks if isinstance(b, dict) and b["type"] != "text"] or ""
        return reply

    async def _answer(
        self, ctx: RunContext, calls: Sequence[Made], call_next: CallNext, is_repeat: bool = False
    ) -> AIMessage:
        ctx.state(SupportNotes).written_by_code = True
        said = await report(ctx, calls, call_next, is_repeat=is_repeat)
        if not said:
            ctx.stop("needs_person", "No call gave anything to tell the customer.")
        return AIMessage(said)

    async def _orders(self, ctx: RunContext, thread: Sequence[Exchange]) -> list[Order]:
        customer_id, seconds = ctx.context["customer_id"], handoff.LOOKUP_SECONDS
        try:
            orders = await ctx.call(self.desk.orders, customer_id, seconds=seconds)
        except Exception as error:
            ctx.stop("needs_person", f"The orders could not be read. {fault(error)}")
        return naming.shortlist(orders, " ".join(e.request for e in reversed(thread[-_RECENT:])))


async def report(
    ctx: RunContext, calls: Sequence[Made], ask: phrases.AskModel, *, is_repeat: bool = False
) -> str:
    """Put the results that the customer has not seen into their language."""
    notes = ctx.state(SupportNotes)
    language, new = notes.language, [call for call in calls if call.id not in notes.shown]
    decided = [
        call.result if call.state == "done" else phrases.say(language, "unchanged")
        for call in new
        if call.is_decided
    ]
    found = "\n".join([*_findings(new), *([notes.remark] if notes.remark else [])])
    found = _NOTHING_NEW.format(found) if is_repeat and found else found
    if language not in phrases.PHRASES:
        decided, found = [], "\n".join([*decided, found]).strip()
    if ctx.usage.cycles < ctx.budget.cycles:
        found = await phrases.translated(found, language, ask)
    return "\n".join([*dict.fromkeys(decided), found]).strip()


def _findings(calls: Sequence[Made]) -> list[str]:
    """Return the results that the tools wrote for the customer, and none that is for others."""
    said = (
        call.result.removeprefix("Error: ")
        for call in calls
        if call.state in ("done", "failed")
        and not (call.is_decided or call.code or handoff.reason_for([call]))
    )
    return list(dict.fromkeys(said))


def _looked_up(exchange: Exchange) -> bool:
    return bool(exchange.calls) and all(c.state in ("done", "failed") for c in exchange.calls)
