"""The conversation as a small model reads it: short, and with what changes last."""

from collections.abc import Sequence

from loopcap.agents.support import prompts
from loopcap.agents.support.exchanges import Exchange
from loopcap.agents.support.shop import wording
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.tools import ACTIONS
from loopcap.text import brief

MAX_EXCHANGES = 8
MAX_MESSAGE_CHARS = 4000


def write(
    orders: Sequence[Order], before: Sequence[Exchange], standing: Sequence[Proposal], message: str
) -> str:
    lines = [prompts.orders(map(wording.outline, orders)), ""]
    for exchange in before[-MAX_EXCHANGES:]:
        is_open = standing and exchange is before[-1]
        lines.append(f"Customer: {brief(exchange.request, 400)}")
        lines.append(f"Shop: {_offer(standing) if is_open else _answer(exchange)}")
    return "\n".join([*lines, f"New message: {brief(message, MAX_MESSAGE_CHARS)}"])


def _offer(proposals: Sequence[Proposal]) -> str:
    offers = (
        f"I can return {wording.names(offer.items)} from order {offer.order_id}."
        if offer.kind == "return"
        else f"I can cancel order {offer.order_id}."
        for offer in proposals
    )
    return f"{brief(' '.join(offers), 600)} Yes or no?"


def _answer(exchange: Exchange) -> str:
    """Say what the shop answered: in the tools' own English, and without the long tail."""
    said = []
    for call in exchange.calls:
        if call.is_unanswered_offer:
            said.append(f"I offered the {ACTIONS[call.tool]}. It is not done yet.")
        elif call.is_decided:
            said.append(f"The {ACTIONS[call.tool]} is {'done' if call.state == 'done' else 'off'}.")
        elif call.state in ("done", "failed"):
            text = call.result.removeprefix("Error: ")
            is_list = "\n- " in text
            firsts = (line.partition(". ")[0].rstrip(".") + "." for line in text.splitlines())
            said.append(brief(text, 600) if is_list else brief(" ".join(firsts), 300))
    return " ".join(said) or brief(exchange.answer, 100)
