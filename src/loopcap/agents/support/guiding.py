"""Guiding a small model: code settles the clear messages, and narrows the tools for the rest."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage

from loopcap.agents.support.examples import ENDLESS, EXAMPLES
from loopcap.agents.support.exchanges import Exchange, last_answer
from loopcap.agents.support.intents import Intents
from loopcap.agents.support.shop import resolving
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.tools import ACTIONS
from loopcap.errors import ModelError
from loopcap.graphs.transcript import calling
from loopcap.hooks import ModelRequest
from loopcap.notes import request_index
from loopcap.runtime.run import StopRun

MARGIN = 0.12  # An intent that scores within this of the best is its rival.
_TOOLS = {example.tool for example in EXAMPLES if example.tool}
_LOOKUPS = ("list_orders", "get_order", "track_delivery")
_READ_ARGUMENT = {"get_order": "order", "track_delivery": "order", "search_policy": "question"}
_NO_PARAMETERS = {"type": "object", "properties": {}}
_KEY_WORDS = ("cancel", "return", "refund", "exchange", "status", "order", "delivery", "warranty")
_NOT = r"\b(don\W?t|do not|never)( want to| wish to)? "
_DENIALS = {
    "cancel_order": re.compile(rf"{_NOT}(cancel|stop)\b"),
    "start_return": re.compile(rf"{_NOT}return\b"),
}
_BY_CODE = "The request is clear, so code chooses the tool without the model."
_INTENTS = Intents(EXAMPLES)

Asked = tuple[str, dict[str, Any]]


def settle(message: str, before: Sequence[Exchange], orders: Sequence[Order]) -> AIMessage | None:
    """The first reply to a message, unless the model has a real choice to make."""
    if words := resolving.selection(orders, message, last_answer(before)):
        return calling(_follow_up(before, words), thought=_BY_CODE)
    if questions := _separate_questions(message):
        return calling(*questions, thought=_BY_CODE)
    match _rivals(message):
        case [intent] if intent in _TOOLS:
            return calling((intent, {}), thought=_BY_CODE)
        case [intent] if intent == ENDLESS:
            raise StopRun("loop", "The customer asked for work that has no end.")
        case [intent]:
            return AIMessage(intent)
    return None


def narrowed(prompt: ModelRequest, message: str) -> ModelRequest:
    """Offer the rival tools, with no parameters: the model would invent their values."""
    rivals = _rivals(message) or _TOOLS
    functions = [offer["function"] for offer in prompt.tools]
    tools = [
        {"type": "function", "function": {**function, "parameters": _NO_PARAMETERS}}
        for function in functions
        if function["name"] in rivals
    ]
    return replace(
        prompt,
        messages=prompt.messages[request_index(prompt.messages) :],
        tools=tools,
        examples=[example for example in prompt.examples if example.tool in rivals],
        options={"tool_choice": "required"},
    )


@lru_cache(maxsize=64)
def _rivals(message: str) -> tuple[str, ...]:
    """The tools that may fit, best first, or one answer that needs no tool."""
    try:
        scores = _INTENTS.scores(_tidied(message[: resolving.MAX_CHARACTERS]))
    except ModelError:  # The embedding model cannot be had, so the chat model chooses alone.
        return ()
    # Any lookup would do, so they compete as one.
    lookups = {intent: scores.pop(intent) for intent in list(scores) if intent in _LOOKUPS}
    scores[next(iter(lookups))] = max(lookups.values())
    # To an embedding, "don't cancel" is much like "cancel".
    denied = {tool for tool, denial in _DENIALS.items() if denial.search(message.lower())}
    ranked = sorted(scores.keys() - denied, key=lambda intent: -scores[intent])
    near = [intent for intent in ranked if scores[intent] > scores[ranked[0]] - MARGIN]
    if not _TOOLS.issuperset(near):
        # A hand-off holds the thread, so it is not for what may be small talk.
        near = [intent for intent in near if intent != "escalate_to_human"]
    return tuple(intent for intent in near if intent in _TOOLS) if near[0] in _TOOLS else (near[0],)


def _tidied(message: str) -> str:
    """Spell order numbers as the examples do, and mend slips in the words that matter most."""

    def mended(word: re.Match[str]) -> str:
        alike = (key for key in _KEY_WORDS if key[0] == word[0][0] and key not in word[0])
        slips = (key for key in alike if word[0] not in key and abs(len(key) - len(word[0])) < 2)
        return next(iter(get_close_matches(word[0], list(slips), 1, 0.82)), word[0])

    numbered = re.sub(r"#?\b[a-z]{0,4}-?\d{3,}\b", "5521", message.lower())
    return re.sub(r"[a-z]{4,}", mended, numbered)


def _separate_questions(message: str) -> list[Asked]:
    """A call for each, if the message asks several things that can all be looked up."""
    parts = re.split(
        r"(?<=\?)\s+|,? and (?=(?:also )?(?:what|when|where|how|do|can|is) )",
        message[: resolving.MAX_CHARACTERS],
    )
    questions = [part for part in parts if len(part.split()) > 2]
    if not 1 < len(questions) <= 3:
        return []
    asked = {next(iter(_rivals(question)), ""): question for question in reversed(questions)}
    if len(asked) < 2 or not asked.keys() <= _READ_ARGUMENT.keys():
        return []
    in_order = sorted(asked.items(), key=lambda pair: questions.index(pair[1]))
    return [(tool, {_READ_ARGUMENT[tool]: question}) for tool, question in in_order]


def _follow_up(before: Sequence[Exchange], words: str) -> Asked:
    """The call for a message such as "the lamp": the last one again, unless that one acted."""
    last = before[-1].results[-1] if before and before[-1].results else None
    if last and last.name in ACTIONS and last.status != "success":
        asked_for_order = last.name == "cancel_order" or resolving.WHICH_ORDER in last.text
        return last.name, {"order" if asked_for_order else "items": words}
    was_tracking = last and last.name == "track_delivery"
    return "track_delivery" if was_tracking else "get_order", {"order": words}
