"""Saying things in the customer's language: from fixed phrases, or by a checked translation."""

import re
import tomllib
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from langchain_core.messages import BaseMessage, HumanMessage

from loopcap import ModelRequest
from loopcap.agents.support.prompts import TRANSLATING
from loopcap.agents.support.shop.orders import Action
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.wording import money, names

ENGLISH = "english"
PHRASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_LONGEST_TRANSLATED = 1500

AskModel = Callable[[ModelRequest], Awaitable[BaseMessage | None]]


def language_of(name: object) -> str:
    """Take a language's name from a model. It goes into a prompt, so it must be one word."""
    return name.lower() if isinstance(name, str) and name.isalpha() and len(name) < 20 else ENGLISH


def say(language: str, key: str, /, **values: object) -> str:
    return str(PHRASES.get(language, PHRASES[ENGLISH])[key].format(**values))


def offer(proposal: Proposal, language: str = ENGLISH) -> str:
    currency = proposal.currency
    lines = [say(language, proposal.kind, order=proposal.order_id)]
    for item in proposal.items:
        price = money(item.price, currency)
        paid = "" if item.paid is None else say(language, "paid", amount=money(item.paid, currency))
        line = say(language, "item", quantity=item.quantity, name=item.name, price=price)
        lines.append(line + paid)
    for extra in ("shipping", "fees", "already_refunded"):
        if amount := getattr(proposal, extra):
            lines.append(f"- {say(language, extra)}: {money(amount, currency)}")
    if proposal.kind == "cancellation" and len(proposal.items) > 1:
        lines.append(say(language, "whole"))
    lines.append(say(language, "refund", amount=money(proposal.amount, currency)))
    if proposal.needs_approval:
        lines.append(say(language, "needs_approval"))
    return "\n".join(lines)


def question(proposals: Sequence[Proposal], language: str = ENGLISH, repeats: int = 0) -> str:
    """Ask for a yes. An offer that was made before says exactly how to confirm it."""
    offers = [offer(proposal, language) for proposal in proposals]
    if not repeats:
        return "\n".join([*offers, say(language, "ask")])
    opening = say(language, "still_open" if repeats % 2 else "open_again")
    return "\n".join([f"{opening} {offers[0]}", *offers[1:], say(language, "confirm")])


def receipt(action: Action, language: str = ENGLISH) -> str:
    done = say(language, f"{action.kind}_done", order=action.order_id, items=names(action.items))
    refund = money(action.amount, action.currency)
    return f"{done} {say(language, 'receipt', amount=refund, reference=action.id)}"


async def translated(text: str, language: str, ask: AskModel) -> str:
    """Return the model's translation if it has the same figures, and otherwise the English."""
    if language == ENGLISH or not 0 < len(text) <= _LONGEST_TRANSLATED:
        return text
    instructions = TRANSLATING.format(language=language.title())
    reply = await ask(ModelRequest(instructions, [HumanMessage(text)]))
    written = reply.text.strip() if reply else ""
    is_whole = len(text) / 5 < len(written) < len(text) * 3
    return written if is_whole and _figures(written) == _figures(text) else text


def _figures(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))
