"""A thread as exchanges, each a customer's message and what came of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage, ToolMessage

from loopcap.agents.support import replies
from loopcap.agents.support.shop.resolving import WHICH_ITEMS, WHICH_ORDER
from loopcap.notes import is_request

_FIGURE = re.compile(r"\w*\d\w+")
_TICKET = re.compile(r"\bticket (is )?T-\w+")


@dataclass
class Exchange:
    request: str
    results: list[ToolMessage] = field(default_factory=list)
    answer: str = ""


def split(messages: Sequence[BaseMessage]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    is_over = True
    for message in messages:
        # A yes or a no comes before the answer, and belongs to the exchange that asked for it.
        if is_request(message) and (is_over or not exchanges[-1].results):
            exchanges.append(Exchange(message.text))
            is_over = False
        elif exchanges and isinstance(message, ToolMessage):
            exchanges[-1].results.append(message)
        elif exchanges and message.type == "ai":
            is_over = not getattr(message, "tool_calls", None)
            exchanges[-1].answer = message.text if is_over else ""
    return exchanges or [Exchange("")]


def stalled(exchanges: Sequence[Exchange]) -> int:
    """How many of the latest messages in a row got the customer nothing new."""
    streak = 0
    earlier: list[Exchange] = []
    for exchange in exchanges:
        if _TICKET.search(exchange.answer):
            streak, earlier = 0, []
        elif _advances(exchange, earlier):
            streak = 0
        elif not replies.is_pleasantry(exchange.request):
            streak += 1
        earlier.append(exchange)
    return streak


def last_answer(before: Sequence[Exchange]) -> str:
    """The latest answer that came from a tool, which is what "it" refers to."""
    return next((exchange.answer for exchange in reversed(before) if exchange.results), "")


def asks_which(result: str) -> bool:
    return WHICH_ORDER in result or WHICH_ITEMS in result


def _advances(exchange: Exchange, earlier: Sequence[Exchange]) -> bool:
    known = [result.text for old in earlier for result in old.results]
    if exchange.results:
        return any(
            result.response_metadata.get("state") == "rejected"
            or (
                result.text not in known and (result.status == "success" or asks_which(result.text))
            )
            for result in exchange.results
        )
    # With no call, an answer helps if it is new and draws on what was looked up before.
    facts = set(_FIGURE.findall(" ".join(known)))
    is_new = all(exchange.answer != old.answer for old in earlier)
    return is_new and not facts.isdisjoint(_FIGURE.findall(exchange.answer))
