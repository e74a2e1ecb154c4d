"""The ticket that a person gets. Code writes it, so that it works with the model down."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from loopcap import RunContext
from loopcap.agents.support.exchanges import Exchange, Made
from loopcap.agents.support.phrases import say
from loopcap.agents.support.shop import naming, wording
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.agents.support.shop.sql import SAMPLE
from loopcap.agents.support.state import SupportNotes
from loopcap.agents.support.tools import ACTIONS, ESCALATE
from loopcap.flow import Ticket
from loopcap.store.tickets import id_for
from loopcap.text import brief, call_text

LOOKUP_SECONDS = 10
RECALLED_MESSAGES = 3
REASONS = {
    "loop": "the agent was getting nowhere",
    "requested": "the customer asked for a person, or for what only a person can do",
    "no_progress": "the customer would have got the same answer a third time",
    "needs_person": "the shop's records did not allow a safe decision",
    "unconfirmed": "the shop's system did not confirm an action; see `loopcap shop actions`",
}


def reason_for(calls: Sequence[Made]) -> str | None:
    """Say why these calls need a person, if they do."""
    for call in calls:
        if call.tool == ESCALATE and call.state == "done":
            return "requested"
        if call.state == "failed" and call.result.startswith(f"Error: {NeedsPerson.MARK}"):
            return "needs_person"
        if call.tool in ACTIONS and call.code == "unattended":  # A plain graph cannot ask.
            return "needs_person"
    return None


async def ticket_for(
    ctx: RunContext, desk: Desk, thread: Sequence[Exchange], reason: str, why: str
) -> Ticket:
    *before, now = thread[-RECALLED_MESSAGES - 1 :]
    customer_id, orders = ctx.context["customer_id"], []
    with suppress(Exception):  # The shop's own system may be what fails.
        orders = await ctx.call(desk.orders, customer_id, seconds=LOOKUP_SECONDS)
    orders = _involved(orders, [*before, now])
    tried = [_attempt(call) for call in now.calls]
    needs = (call.args.get("reason") for call in now.calls if call.tool == ESCALATE)
    sections = {
        "Needs": [f"- {brief(str(need), 300)}" for need in needs if need],
        "Orders": wording.listing(orders).splitlines(),
        "Tried": [_in_words(call) for call in now.calls[:20] if call.tool != ESCALATE],
        "Earlier": list(map(_recalled, before)),
    }
    summary = [
        f"Customer: {customer_id}",
        f"Request: {brief(now.request, 1000)}",
        f"Stopped: {why}",
    ]
    for heading, lines in sections.items():
        summary += [f"{heading}:", *lines] if lines else []
    details: dict[str, Any] = {
        "customer_id": customer_id,
        "request": now.request[:10_000],
        "language": ctx.state(SupportNotes).language,
        "orders": [order.id for order in orders],
        "tried": tried,
        "reason": reason,
        "sample": desk.shop == SAMPLE,
    }
    return Ticket(id=id_for(ctx.run_id), summary="\n".join(summary), **details)


def notice(ticket: Ticket, reason: str, language: str) -> str:
    opening = reason if reason in ("requested", "unconfirmed", "rest") else "unsolved"
    return f"{say(language, opening)} {say(language, 'ticket', ticket=ticket.id)}"


def held_notice(ticket: Ticket, count: int, language: str) -> str:
    """Acknowledge the count-th message on an open ticket, in other words than the one before."""
    key = "held" if count < 2 else "held_still" if count % 2 else "held_again"
    return say(language, key, ticket=ticket.id, count=count)


def _recalled(exchange: Exchange) -> str:
    got = (
        "an offer, which was not confirmed" if exchange.offer else repr(brief(exchange.answer, 200))
    )
    return f"- {brief(exchange.request, 200)!r} got {got}"


def _attempt(call: Made) -> dict[str, str]:
    return {"call": brief(call_text(call.tool, call.args), 200), "result": brief(call.result, 400)}


def _in_words(call: Made) -> str:
    given = ", ".join(f"{name} {value}" for name, value in call.args.items() if value)
    asked = call.tool.replace("_", " ").capitalize() + (f" ({brief(given, 160)})" if given else "")
    return f"- {asked}: {brief(call.result.removeprefix('Error: '), 400)}"


def _involved(orders: Sequence[Order], thread: Sequence[Exchange]) -> list[Order]:
    """Return the orders that the conversation names, or else the newest."""
    calls = [call for exchange in thread for call in exchange.calls]
    text = " ".join([*(f"{e.request} {e.answer}" for e in thread), *(c.result for c in calls)])
    references = (str(call.args["order"]) for call in calls if call.args.get("order"))
    named = [order for reference in references for order in naming.named(orders, reference)]
    found = [order for order in orders if order in named or naming.is_mentioned(order, text)]
    return found or list(orders[: wording.MAX_LISTED])
