"""The ticket that a person gets. Code writes it, so that it works with the model down."""

from collections.abc import Sequence
from typing import Any

from loopcap.agents.support.exchanges import Exchange
from loopcap.agents.support.shop import resolving, wording
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.sql import SAMPLE
from loopcap.outcome import Ticket
from loopcap.runtime.endings import why_stopped
from loopcap.runtime.run import Run
from loopcap.store.records import Call
from loopcap.store.tickets import id_for
from loopcap.text import brief, call_text

RECALLED_MESSAGES = 3
_REASONS = {
    "loop": "the agent was getting nowhere",
    "requested": "a person was asked for",
    "no_progress": "three messages in a row made no progress",
    "needs_person": "the shop's records did not allow a safe decision",
    "unconfirmed": "the shop's system did not confirm an action; see `loopcap shop actions`",
}
_OPENINGS = {
    "requested": "I've passed this to a person on our team.",
    "unconfirmed": "I couldn't confirm that this went through, so a person will check it.",
}


def ticket_for(run: Run, orders: list[Order], exchanges: Sequence[Exchange], shop: str) -> Ticket:
    *before, now = exchanges[-RECALLED_MESSAGES - 1 :]
    customer_id, reason = run.context["customer_id"], run.progress.stop or "cycles"
    why = _REASONS.get(reason) or why_stopped(run).replace("I ", "the agent ")
    why = f"{why}. {run.progress.detail}".strip()
    tried = [_attempt(call) for call in run.calls.values()]
    orders = _involved(orders, [*before, now], run)
    sections = {
        "Orders": wording.listing(orders).splitlines(),
        "Tried": [f"- {step['call']}: {step['result']}" for step in tried[:20]],
        "Earlier": [f"- {brief(e.request, 200)!r} got {brief(e.answer, 200)!r}" for e in before],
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
        "orders": [order.id for order in orders],
        "tried": tried,
        "reason": reason,
        "sample": shop == SAMPLE,
    }
    return Ticket(id=id_for(run.id), summary="\n".join(summary), **details)


def notice(ticket: Ticket, reason: str) -> str:
    if reason == "held":
        return f"I've added your message to ticket {ticket.id}. A person will reply here."
    opening = _OPENINGS.get(reason, "I couldn't sort this out, so I've passed it to a person.")
    return f"{opening} Your ticket is {ticket.id}. They will reply here."


def _attempt(call: Call) -> dict[str, str]:
    return {"call": brief(call_text(call.tool, call.args), 200), "result": brief(call.result, 400)}


def _involved(orders: list[Order], exchanges: Sequence[Exchange], run: Run) -> list[Order]:
    found = [order for e in exchanges for order in resolving.holding(orders, e.request)]
    texts = [text for e in exchanges for text in (e.request, e.answer)]
    texts += [text for call in run.calls.values() for text in (call.result, str(call.final_args))]
    found += [order for text in texts for order in resolving.named_orders(orders, text)]
    return [order for order in orders if order in found]
