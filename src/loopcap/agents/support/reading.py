"""Reading a message with a model that writes under a grammar: a line for each request."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from loopcap.agents.support.shop import naming, wording
from loopcap.agents.support.shop.orders import Order

ABOUT_AN_ORDER = ("track", "arrival", "details", "return", "cancel", "remove")
FOR_A_PERSON = ("damaged", "missing", "exchange", "change", "undo")
GENERAL = ("list", "policy", "person", "yes", "no", "wait", "hello", "thanks", "shopping")
LANGUAGES = [
    "English",
    "Spanish",
    "French",
    "German",
    "Italian",
    "Portuguese",
    "Dutch",
    "Polish",
    "Swedish",
    "Danish",
    "Turkish",
    "Russian",
    "Ukrainian",
    "Greek",
    "Arabic",
    "Hebrew",
    "Hindi",
    "Chinese",
    "Japanese",
    "Korean",
    "Vietnamese",
    "Indonesian",
]
MAX_REQUESTS = 4
OTHER = "(other)"  # stands for the orders that the last answer was not about
_QUALIFIED = ("return", "cancel", "damaged")
_ECHOED_CHARS = 40
_VAGUE = {
    "unspecified": (None, None),
    "never ordered": (None, naming.NOT_LISTED),
    "latest order": (naming.LAST, None),
    "other order": (OTHER, None),
}
_KINDS = {"and keep the rest": "remove", "asks for refund": "return"}
_LINE = re.compile(
    r"- (?P<gist>[^=]*)=> (?P<kind>\w+)"
    r"(: (order (?P<order>.+?)|((?P<units>\d{1,4}) x )?(?P<item>.+?)( from order (?P<source>.+?))?)"
    r"( \((?P<remark>all|the order|and keep the rest|only (?P<count>\d{1,4}))\))?"
    r"( \((?P<wish>asks for \w+)\))?)?"
)
_NUMBER = re.compile(r"(?<![\w.,$€£-])[A-Za-z]{0,4}-?\d{3,20}(?![\w-]|[.,]\d)")


@dataclass(frozen=True)
class Request:
    """One thing that a message asks for. With no order and no item, it does not say which."""

    kind: str
    gist: str  # in English
    order: str | None = None
    item: str | None = None
    quantity: int | None = None  # None for all


def numbers_in(message: str) -> list[str]:
    """Return what could be an order's number: three digits or more, and no price."""
    return _NUMBER.findall(message[:4000])[:MAX_REQUESTS]


def grammar(orders: Sequence[Order], message: str, *, is_reply: bool = False) -> str:
    """Return a Lark grammar in which the only items are those of these orders."""
    # Denied the number that the customer gave, the model would write another order's.
    numbers = [*numbers_in(message), *(order.id for order in orders)]
    whole = [*_VAGUE, *(f"order {wording.label(number)}" for number in numbers)]
    units: dict[str, int] = {}
    for order in orders:
        for name, item in list(order.lines.items())[: naming.MAX_ITEMS]:
            shown = wording.label(name)
            units[shown] = max(item.quantity, units.get(shown, 0))
            if sum(name in other.lines for other in orders) > 1:
                units[f"{shown} from order {wording.label(order.id)}"] = item.quantity
    several = [_any_of([name]) for name, most in units.items() if most > 1]
    counted = (f'{name} " (" COUNT ")"' for name in several)
    numbered = [f"/[1-9][0-9]{{0,3}} x / {name}" for name in several]
    single = [name for name, most in units.items() if most == 1]
    parts = {wording.label(n) for order in orders if order.items[1:] for n in order.lines}
    alone = [name for name in units if name not in parts]
    scoped = (f'{_any_of([name])} " (" SCOPE ")"' for name in units if name in parts)
    kinds = _any_of([k for k in (*ABOUT_AN_ORDER, *FOR_A_PERSON) if k not in _QUALIFIED])
    rules = {
        "start": f"({_any_of(LANGUAGES)}) {_opening(message, is_reply)} request more",
        "more": f'("\\n- " request){{0,{MAX_REQUESTS - 1}}}',
        "request": f'GIST "=> " (about | {_any_of(GENERAL)})',
        "about": f'({kinds}) ": " TARGET | "return: " RETURNED | "cancel: " CANCELLED | damaged',
        "damaged": '"damaged: " DAMAGED',
        "DAMAGED": 'RETURNED " (asks for " ("help" | "replacement" | "refund") ")"',
        "GIST": '/[^"=\\n]{3,80}/',
        "TARGET": _any_of([*whole, *units]),
        "RETURNED": " | ".join([_any_of([*whole, *single]), *counted, *numbered]),
        "CANCELLED": " | ".join([_any_of([*whole, *alone]), *scoped]),
        "SCOPE": '"the order" | "and keep the rest"',
        "COUNT": '"all" | /only [1-9][0-9]{0,3}/',
    }
    return "\n".join(["%llguidance {}", *(f"{name}: {rule}" for name, rule in rules.items())])


def parse(text: str) -> tuple[str, list[Request]]:
    """Return the language and the requests. There are none if the text breaks the format."""
    language, *lines = text.strip().split("\n")
    requests = []
    for line in lines:
        found = _LINE.fullmatch(line)
        if not found or found["kind"] not in (*ABOUT_AN_ORDER, *FOR_A_PERSON, *GENERAL):
            return language, []
        order, item = _VAGUE.get(found["item"], (found["order"] or found["source"], found["item"]))
        count = found["count"] or found["units"]
        quantity, kind = (
            int(count) if count else None,
            _KINDS.get(found["wish"] or found["remark"], found["kind"]),
        )
        requests.append(Request(kind, found["gist"].strip(), order, item, quantity))
    return language, requests


def _opening(message: str, is_reply: bool) -> str:
    """Start from a short reply's own words, or the model reads the earlier message again."""
    echo = wording.label(message).replace("=", " ")
    is_echoed = is_reply and len(message) <= _ECHOED_CHARS
    return _any_of([f'\n- "{echo}"' if is_echoed else "\n- "])


def _any_of(texts: Sequence[str]) -> str:
    return " | ".join(json.dumps(text, ensure_ascii=False) for text in texts)
