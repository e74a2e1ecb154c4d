"""Turning the requests that a model read into calls, and checking them against the facts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from loopcap.agents.support.exchanges import Asked, Exchange
from loopcap.agents.support.reading import (
    ABOUT_AN_ORDER,
    FOR_A_PERSON,
    OTHER,
    Request,
    numbers_in,
)
from loopcap.agents.support.replies import consent
from loopcap.agents.support.shop import naming
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.tools import ACTIONS, ESCALATE

_REPORTED = 3
_ACTING = ("return", "cancel", "remove")
_SAME_ACTION = (("start_return", "return"), ("cancel_order", "cancel"))
_POLICIES = {"damaged": "an item arrived damaged or broken", "exchange": "exchange an item"}
_CAN_DO = "track an order, return or cancel it, explain our policies, or get you a person"
# Two wordings each, so that no answer is the one before.
_REMARKS = {
    "no": ("Okay, I haven't changed anything.", "Understood. Everything stays as it is."),
    "wait": (
        "Take your time. I haven't changed anything, and won't until you tell me to.",
        "No hurry. Nothing happens until you ask me again.",
    ),
    "yes": (
        "There is nothing to confirm right now. Tell me what you would like me to do.",
        f"I have no offer open for you. I can {_CAN_DO}.",
    ),
    "shopping": (
        f"That is something I can't help with. I can {_CAN_DO}.",
        "I'm afraid I don't know about that. If you ask me for a person, our team will answer.",
    ),
    "thanks": ("You're welcome.", "Glad to help."),
    "hello": (f"Hello! I can {_CAN_DO}.", "Hello! Tell me what you need."),
}


@dataclass
class Situation:
    """All that is known when a message has been read."""

    orders: Sequence[Order]
    before: Sequence[Exchange]
    message: str
    has_offer: bool  # the message came in place of a yes or a no

    @property
    def offer(self) -> list[Asked]:
        return self.before[-1].offer if self.has_offer and self.before else []

    @property
    def opens_with_no(self) -> bool:
        """Whether the first sentence turns the offer down. What follows is often only why."""
        first = re.split(r"[.!]\s", self.message, maxsplit=1)[0]
        return any(consent(first, ACTIONS[tool]) is False for tool, _ in self.offer)

    @property
    def discussed(self) -> list[Order]:
        """The orders that the last answer reported on."""
        calls = self.before[-1].calls if self.before else []
        found = " ".join(call.result for call in calls if call.state == "done")
        return [order for order in self.orders if naming.is_mentioned(order, found)]


def plan(requests: Sequence[Request], now: Situation) -> tuple[list[Asked], str]:
    """Return the calls to make, and what to say besides their results."""
    if not now.has_offer and consent(now.message, "cancellation") is False:
        requests = [Request("no", "") if r.kind in _ACTING else r for r in requests]
    requests = [_following_up(_numbered(request, now), now) for request in requests]
    requests = [each for request in requests for each in _others(request, now)]
    if now.offer and not any(call.is_decided for e in now.before for call in e.calls):
        # Nothing is done yet, so to take it back is to turn it down.
        requests = [replace(r, kind="no") if r.kind == "undo" else r for r in requests]
    requests = [_in_part(r, requests, now) if r.kind == "cancel" else r for r in requests]
    requests = [r for r in requests if not any(_overrules(other, r, now) for other in requests)]
    requests = [_grounded(r, requests, now) if r.kind in _ACTING else r for r in requests]
    calls = [call for request in requests for call in _calls(request, now)]
    if returns := [request for request in requests if request.kind == "return"]:
        is_whole = not _overlooks_an_item(returns, requests, now)
        calls += _returns(returns, now.orders) if is_whole else [("start_return", {})]  # It asks.
    kinds = {request.kind for request in requests}
    if turns_down := now.opens_with_no:
        kinds.add("no")
    if turns_down or "wait" in kinds:  # To name the offer then is not to ask for it again.
        calls = [call for call in calls if call not in now.offer]
    calls += _kept_offer(calls, kinds, now)
    unique = [call for number, call in enumerate(calls) if call not in calls[:number]]
    if unique:
        kinds &= {"shopping"} | ({"no", "wait"} if now.offer and not kinds & {*_ACTING} else set())
    remarks = (texts[len(now.before) % 2] for kind, texts in _REMARKS.items() if kind in kinds)
    return unique, next(remarks, "")


def _calls(request: Request, now: Situation) -> list[Asked]:
    which = {"order": reference} if (reference := request.order or request.item) else {}
    if request.kind in (*FOR_A_PERSON, "person"):
        topic = _POLICIES.get(request.kind)
        quoted: list[Asked] = [("search_policy", {"question": topic})] if topic else []
        return [*quoted, (ESCALATE, {"reason": f"{request.kind}: {request.gist}", **which})]
    calls: dict[str, Asked] = {
        "track": ("track_delivery", which),
        "arrival": ("track_delivery", {**which, "arrival": True}),
        "details": ("get_order", which),
        "cancel": ("cancel_order", which),
        "remove": ("cancel_order", {**which, "part": True}),
        "list": ("list_orders", {}),
        "policy": ("search_policy", {"question": f"{request.gist}\n{now.message[:300]}"}),
    }
    return [calls[request.kind]] if request.kind in calls else []


def _returns(requests: Sequence[Request], orders: Sequence[Order]) -> list[Asked]:
    """Make one call for all that comes from the same order."""
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for request in requests:
        args = groups.setdefault(_ids(request, orders), {})
        if request.order:
            args["order"] = request.order
        if request.item:
            count = {"quantity": request.quantity} if request.quantity else {}
            args.setdefault("items", []).append({"item": request.item, **count})
    for request in requests:
        if request.order and not request.item:  # All of it, whatever else is named.
            groups[_ids(request, orders)].pop("items", None)
    return [("start_return", args) for args in groups.values()]


def _overlooks_an_item(
    returns: Sequence[Request], requests: Sequence[Request], now: Situation
) -> bool:
    """Whether a change to an offer names a further item of the order, and no request has it."""
    offered = [args for tool, args in now.offer if tool == "start_return"]
    if not (
        offered and all(args.get("items") for args in offered) and all(r.item for r in returns)
    ):
        return False
    covered = " ".join(
        [*(str(args["items"]) for args in offered), *(r.item or "" for r in requests)]
    )
    named = naming.words(now.message) - naming.words(covered)
    return bool(_labels_with(named, naming.named(now.orders, returns[0].item)))


def _labels_with(words: set[str], orders: Sequence[Order]) -> set[str]:
    return {label for order in orders for label in order.lines if words & naming.words(label)}


def _kept_offer(calls: Sequence[Asked], kinds: set[str], now: Situation) -> list[Asked]:
    """Return what is left of the open offer. A yes also brings back one that has just lapsed."""
    tools = {tool for tool, _ in calls}
    if ESCALATE in tools:
        return []
    if tools & ACTIONS.keys():  # A new action replaces it, unless only a part is answered.
        is_kept = "no" not in kinds and ("yes" in kinds or len(now.offer) > 1)
        return [call for call in now.offer if is_kept and call[0] not in tools]
    if kinds & {"no", "wait"}:
        return []
    if "yes" in kinds and not now.offer:
        for exchange in reversed(now.before[-3:]):
            if any(call.tool in ACTIONS for call in exchange.calls):
                return exchange.offer
    return now.offer


def _numbered(request: Request, now: Situation) -> Request:
    """Prefer the number that the customer typed to a guess, even if it is no order's."""
    numbers = numbers_in(now.message)
    if request.kind not in ABOUT_AN_ORDER or len(numbers) != 1:
        return request
    if request.item:
        said = naming.words(f"{now.message} {request.gist}")
        is_guess = naming.words(request.item).isdisjoint(said) and request.item != naming.NOT_LISTED
    else:
        guessed = naming.named(now.orders, request.order or naming.NOT_LISTED)
        is_guess = not any(naming.is_mentioned(order, now.message) for order in guessed)
    return replace(request, order=numbers[0], item=None, quantity=None) if is_guess else request


def _others(request: Request, now: Situation) -> list[Request]:
    """Report on each of the other orders. Before an action, the customer is asked which."""
    if request.order != OTHER:
        return [request]
    others = [order for order in now.orders if order not in now.discussed]
    if len(others) == 1 or (request.kind not in _ACTING and 0 < len(others) <= _REPORTED):
        return [replace(request, order=order.id) for order in others]
    return [replace(request, order=None, kind=request.kind if request.kind in _ACTING else "list")]


def _in_part(request: Request, requests: Sequence[Request], now: Situation) -> Request:
    """An item of the same order that the message names, and does not cancel, is to be kept."""
    asked_for = naming.words(" ".join(f"{each.item} {each.gist}" for each in requests))
    named = naming.words(now.message) - asked_for
    orders = naming.named(now.orders, request.item) if request.item else []
    keeps_one = bool(_labels_with(named, orders))
    # Its summary opens with what is to go, so a line about a later item is about one to be kept.
    first = _labels_with(naming.words(request.gist.partition(",")[0]), orders)
    is_astray = bool(first) and first.isdisjoint(each.item for each in requests)
    return replace(request, kind="remove") if keeps_one or is_astray else request


def _following_up(request: Request, now: Situation) -> Request:
    """Take a request that names nothing to be about what the last exchange was about."""
    last = now.before[-1].calls if now.before else []
    is_vague = request.order is None and request.item is None
    for call in last:
        if call.tool in ACTIONS and (call.is_unanswered_offer or call.state == "done"):
            is_offered_again = (call.tool, request.kind) in _SAME_ACTION and is_vague
            if is_offered_again and call.is_unanswered_offer:
                return replace(request, kind="yes")
            earlier = naming.named(now.orders, _reference(call.args) or naming.NOT_LISTED)
            ids = _ids(request, now.orders) if request.order or request.item else ()
            is_about_it = is_vague or any(order.id in ids for order in earlier)
            if call.tool == "start_return" and request.kind in ("cancel", "remove") and is_about_it:
                return replace(request, kind="undo")  # The return, and not some order.
    discussed = now.discussed
    if not (is_vague and len(discussed) == 1 and request.kind in (*_ACTING, "arrival", "details")):
        return request
    if request.kind == "return" and discussed[0].items[1:]:
        return request  # An order's number would mean all of its items.
    return replace(request, order=discussed[0].id)


def _reference(args: dict[str, Any]) -> str | None:
    """Return what an earlier call named. Its items may be a list or text."""
    items = args.get("items")
    first = items[0].get("item") if items and isinstance(items, list) else items
    return str(named) if (named := args.get("order") or first) else None


def _overrules(request: Request, other: Request, now: Situation) -> bool:
    """Tell whether two readings of one wish conflict, and `request` is the one to follow."""
    if request.item and other.item and request.kind != "remove":
        is_same = request.item == other.item
    else:
        is_same = not {*_ids(request, now.orders)}.isdisjoint(_ids(other, now.orders))
    loses_to = {
        "return": ("missing", "exchange", "undo"),
        "cancel": ("remove", "change", "undo"),
        "damaged": ("return",),
        "track": ("arrival", "missing"),
    }
    return is_same and request.kind in loses_to.get(other.kind, ())


def _grounded(request: Request, requests: Sequence[Request], now: Situation) -> Request:
    """Take back a choice that the customer's words do not settle, so that they are asked."""
    chosen = [order for order in now.orders if order.id in _ids(request, now.orders)]
    alike = [order for order in now.orders if order.status in {o.status for o in chosen}]
    if request.order:
        said = " ".join([now.message, *(f"{e.request} {e.answer}" for e in now.before)])
        names = naming.words(" ".join(label for order in chosen for label in order.lines))
        is_named = (
            request.order == naming.LAST
            or any(naming.is_mentioned(order, said) for order in chosen)
            or (not request.item and names & naming.words(now.message))
        )
        return (
            request if is_named or now.has_offer or not alike[1:] else replace(request, order=None)
        )
    if not request.item or now.has_offer:
        return request
    name = naming.words(request.item)
    heard = name & naming.words(now.message)
    taken = {other.item for other in requests}
    rivals = (label for order in alike for label in order.lines if label not in taken)
    if heard and heard != name and any(heard <= naming.words(label) for label in rivals):
        return replace(request, item=" ".join(sorted(heard)))
    return request


def _ids(request: Request, orders: Sequence[Order]) -> tuple[str, ...]:
    return tuple(order.id for order in naming.named(orders, request.order or request.item))
