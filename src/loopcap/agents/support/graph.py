"""The support graph: agent and tools for at most three turns, then a person."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph

from loopcap import RunContext
from loopcap.agents.support import exchanges, handoff, phrases, tickets, webhook
from loopcap.agents.support.conversation import STORE_SECONDS, Conversation, report
from loopcap.agents.support.exchanges import Exchange, Made
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.state import SupportNotes, SupportState
from loopcap.agents.support.tools import ACTIONS
from loopcap.errors import UsageError
from loopcap.flow import Ending, Flow, Nodes, Serving, Visit
from loopcap.store import tickets as ticket_store
from loopcap.store.database import Database

MAX_ITERATIONS = 3
MAX_CUSTOMER_ID = 200


def route_next_step(
    state: SupportState, cap: int = MAX_ITERATIONS
) -> Literal["tools", "escalate", "__end__"]:
    if state.get("ending"):  # an answer, or a question that waits for the customer's yes
        return "__end__"
    if state.get("escalated"):
        return "escalate"
    if getattr(state["messages"][-1], "tool_calls", None):
        return "tools" if state["iteration_count"] < cap else "escalate"
    return "__end__"


class SupportFlow(Conversation, Flow):
    serving = Serving(
        has_users=True,
        owner_key="customer_id",
        confirms=tuple(ACTIONS),
        words_hand_offs=True,
        title="Support",
        greeting="Ask about an order, a delivery or a return.",
        exchange=tickets.exchange,
        started=webhook.deliver_soon,
    )

    def graph(self, nodes: Nodes) -> StateGraph[SupportState]:
        def route(state: SupportState) -> str:
            return route_next_step(state, nodes.budget.cycles)

        route.__name__ = route_next_step.__name__
        graph = StateGraph(SupportState)
        graph.add_node("agent", nodes.node(self._agent))
        graph.add_node("tools", nodes.tools())
        graph.add_node("escalate", nodes.node(self._escalate))
        graph.add_edge(START, "agent")
        graph.add_conditional_edges("agent", route, ["tools", "escalate", END])
        graph.add_edge("tools", "agent")
        graph.add_edge("escalate", END)
        return graph

    def start(self, context: Mapping[str, Any]) -> dict[str, Any]:
        return {"customer_id": self.owner(context), "iteration_count": 0, "escalated": False}

    def context(self, ctx: RunContext, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """Give the tools what no model may set, above all whose orders they see."""
        if not state.get("customer_id"):
            raise UsageError("The support graph needs a customer_id in its input.")
        return {
            "customer_id": state["customer_id"],
            "language": ctx.state(SupportNotes).language,
            "passages": 1 if ctx.profile.grammars else 3,  # No model picks among them for it.
        }

    def owner(self, context: Mapping[str, Any]) -> str:
        given = context.get("customer_id")
        customer_id = str(given) if type(given) in (str, int) else ""
        if not (0 < len(customer_id.strip()) <= MAX_CUSTOMER_ID and customer_id.isprintable()):
            raise UsageError(
                f"The support agent needs the customer's id, of 1 to {MAX_CUSTOMER_ID} printable "
                'characters: --customer ID, or context={"customer_id": ID}.'
            )
        return customer_id

    def check(self) -> None:
        webhook.settings()

    def ended(self, db: Database) -> None:
        webhook.deliver_soon(db)

    async def _agent(self, visit: Visit) -> dict[str, Any]:
        ctx, ending = visit.ctx, None
        # A customer cannot say whether an action happened, so the shop's people are asked.
        if any(call.kind == "unknown" for call in ctx.pending):
            await visit.abandon("unconfirmed")
        elif ending := await visit.turn():
            if ending.status == "waiting" and all(call.tool in ACTIONS for call in ctx.pending):
                ending = await self._offer(visit)
            ending = await self._with_news(ctx, ending)
        counters = {"iteration_count": ctx.usage.cycles, "escalated": visit.stop is not None}
        return {**visit.update(ending), **counters}

    async def _offer(self, visit: Visit) -> Ending:
        """Ask for a yes, after the answers to whatever else the message asked."""
        ctx, notes = visit.ctx, visit.ctx.state(SupportNotes)
        *before, now = thread = _thread(ctx)
        lead = await report(ctx, now.calls, visit.ask)
        is_again = [call.args for call in ctx.pending] == notes.standing
        repeats = len([*takewhile(lambda old: old.offer, reversed(before))]) * is_again
        proposals = [Proposal(**call.args) for call in ctx.pending]
        question, ticket = phrases.question(proposals, notes.language, repeats), None
        if notes.language not in phrases.PHRASES:  # The English stays, as it is what binds.
            rendered = await phrases.translated(question, notes.language, visit.ask)
            question = "\n\n".join(dict.fromkeys([rendered, question]))
        if reason := handoff.reason_for(now.calls):  # Filed now, in case no yes or no ever comes.
            why = handoff.REASONS[reason]
            ticket = await handoff.ticket_for(ctx, self.desk, thread, reason, why)
            lead = f"{lead}\n{handoff.notice(ticket, 'rest', notes.language)}".strip()
        notes.asked = f"{lead}\n\n{question}".strip()
        notes.shown, notes.remark = [call.id for call in now.calls], ""
        return Ending(status="waiting", answer=notes.asked, ticket=ticket)

    async def _escalate(self, visit: Visit) -> dict[str, Any]:
        ctx, notes = visit.ctx, visit.ctx.state(SupportNotes)
        reason, thread = visit.stop or "cycles", _thread(ctx)
        if reason == "held" and (held := await self.holding(ctx)):
            ticket, count = held
            notes.language = phrases.language_of(getattr(ticket, "language", None))
            notice = handoff.held_notice(ticket, count, notes.language)
        else:
            why = handoff.REASONS.get(reason) or visit.stop_sentence.replace("I ", "the agent ")
            why = f"{why}. {visit.stop_detail}".strip()
            ticket = await handoff.ticket_for(ctx, self.desk, thread, reason, why)
            notice = handoff.notice(ticket, reason, notes.language)
            if ctx.db is None:
                filing = (self.desk.db, ctx.run_id, ticket)
                await ctx.call(ticket_store.file_alone, *filing, seconds=STORE_SECONDS)
        receipts = [c.result for c in thread[-1].calls if c.tool in ACTIONS and c.state == "done"]
        answer = "\n".join([*([notes.lead] if notes.lead else receipts), notice])
        ending = Ending(status="escalated", reason=reason, answer=answer, ticket=ticket)
        return {**visit.update(await self._with_news(ctx, ending)), "escalated": True}

    async def _with_news(self, ctx: RunContext, ending: Ending) -> Ending:
        """Put what operators have written before the answer, for hosts that only call `run`."""
        if (notes := ctx.state(SupportNotes)).news is None:
            notes.news = await self.news(ctx)
            ending.answer = notes.news + ending.answer
        return ending


def _thread(ctx: RunContext) -> list[Exchange]:
    """Return the exchanges, with the calls that ran in a turn which is not over."""
    *before, now = exchanges.split(ctx.messages)
    known = {call.id for call in now.calls}
    ran = [
        Made(call.id, call.tool, call.args, call.result, "done" if call.ok else "failed")
        for call in ctx.evidence
        if call.id not in known
    ]
    return [*before, replace(now, calls=[*now.calls, *ran])]
