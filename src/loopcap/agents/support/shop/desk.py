"""The service desk: every read and every action, for one customer at a time, under the rules."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime

from loopcap.agents.support import webhook
from loopcap.agents.support.shop import ledger, refunds, wording
from loopcap.agents.support.shop.ledger import Entry, Hold
from loopcap.agents.support.shop.orders import SENT, UNSENT, Action, Item, Kind, Order, OrderBackend
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson, Refusal
from loopcap.agents.support.shop.rules import Rules, already_closed
from loopcap.agents.support.shop.sql import OWN, SqlBackend
from loopcap.errors import ToolError, UsageError
from loopcap.store.database import Database


class Desk:
    """Serves a customer's orders by id. Whatever it will not do raises a `Refusal`."""

    def __init__(self, db: Database, backend: OrderBackend, rules: Rules, shop: str = OWN) -> None:
        self.db, self.backend, self.rules, self.shop = db, backend, rules, shop
        # For the built-in backend the record is the effect, so nothing is left to confirm.
        self._is_external = type(backend).submit is not SqlBackend.submit

    def orders(self, customer_id: str) -> list[Order]:
        """Return the customer's orders, newest first. Nothing else is ever in reach of a tool."""
        history = defaultdict(list)
        for entry in ledger.entries(self.db, self.shop, customer_id):
            history[entry.action.order_id].append(entry)
        orders = [ledger.overlay(order, history[order.id]) for order in self._own(customer_id)]
        return sorted(orders, key=lambda order: (order.placed_at, order.id), reverse=True)

    def describe(self, customer_id: str, order_id: str) -> str:
        """Give an order's state, its total, what can still be done and what was done."""
        order, history = self._open(customer_id, order_id)
        facts = [wording.status(order), wording.totals(order)]
        facts += self._journeys(order) if order.status in ("shipped", "fulfilled") else []
        if not any(entry.state == "held" for entry in history):
            facts += options(order, self.rules)
        facts += [
            wording.record(entry.action, is_held=entry.state == "held")
            for entry in history
            if entry.state in ("done", "held")
        ]
        return " ".join(facts)

    def track(self, customer_id: str, order_id: str, *, arrival: bool = False) -> str:
        order, _ = self._open(customer_id, order_id)
        is_awaited = arrival and order.status in (*UNSENT, "shipped")
        opening = wording.arrival(order) if is_awaited else wording.status(order)
        return " ".join([opening, *self._journeys(order)])

    def propose(
        self, kind: Kind, customer_id: str, order_id: str, items: Mapping[str, int] | None = None
    ) -> Proposal:
        """Make an exact offer, and change nothing.

        `items` gives a quantity for labels in `Order.lines`. None means all that is left.
        """
        order, history = self._open(customer_id, order_id)
        self._check(kind, order, history)
        return self._price(kind, order, _units(kind, order, items), history)

    def carry_out(self, customer_id: str, proposal: Proposal, key: str) -> Action:
        """Check everything again and act. The same `key` gives the same action, not a second.

        A refund above the shop's limit is only recorded, and raises `NeedsPerson`.
        """
        entry = self._claim(customer_id, proposal, key)
        action = entry.action
        if entry.state == "refused":
            raise Refusal("The shop refused this, so nothing was changed.", "declined")
        if entry.state == "held":
            raise NeedsPerson(
                f"The customer confirmed {action.id}, a refund of "
                f"{wording.money(action.amount, action.currency)} on order {action.order_id}. "
                f"It needs approval: `loopcap shop approve {action.id}`, or `reject`.",
                "approval",
            )
        if entry.state == "unconfirmed":
            self._submit(action)
        webhook.deliver_soon(self.db)
        return action

    def approve(self, action_id: str) -> Action:
        """Carry out a held action on a person's word, if the order still bears it out."""
        action, state, _, hold = ledger.find(self.db, self.shop, action_id)
        if hold is None or state != "held":
            raise UsageError(f"{action_id} is {state}, so there is nothing to approve.")
        if hold.is_external != self._is_external:
            cure = "Name it with --backend." if hold.is_external else "Leave out --backend."
            source = "your own order system" if hold.is_external else "imported orders"
            raise UsageError(f"{action_id} is for {source}. {cure}")
        order, history = self._open(action.customer_id, action.order_id)
        if closed := already_closed(order):
            raise closed
        units = _lines(action.kind, order, action.items)
        now = refunds.price(action.kind, order, units, ledger.done(history), action.shipping > 0)
        has_left = action.kind == "cancellation" and order.status in set(SENT) - {hold.status}
        if has_left or now.amount != action.amount:
            raise _changed(order)
        ledger.release(self.db, action_id, "unconfirmed" if self._is_external else "done")
        if self._is_external:
            self._submit(action)
        return action

    def _claim(self, customer_id: str, proposal: Proposal, key: str) -> Entry:
        while True:
            for earlier in ledger.of_order(self.db, self.shop, proposal.order_id):
                if earlier.key == key:
                    return earlier
            order, history = self._open(customer_id, proposal.order_id)
            if any(entry.key == key for entry in history):
                continue
            self._check(proposal.kind, order, history)
            units = _lines(proposal.kind, order, proposal.items)
            now = self._price(proposal.kind, order, units, history)
            if (now.amount, now.currency) != (proposal.amount, proposal.currency):
                raise _changed(order)
            action = _action(order, now, units)
            if now.needs_approval or proposal.needs_approval:
                hold = Hold(status=order.status, is_external=self._is_external)
                entry = Entry(action, "held", key, hold)
            else:
                entry = Entry(action, "unconfirmed" if self._is_external else "done", key)
            if ledger.claim(self.db, self.shop, entry, len(history) + 1):
                return entry

    def _submit(self, action: Action) -> None:
        try:
            self.backend.submit(action)
        except ToolError as error:
            ledger.settle(self.db, action.id, "refused")
            raise Refusal(str(error), "declined") from error
        ledger.settle(self.db, action.id, "done")

    def _check(self, kind: Kind, order: Order, history: Sequence[Entry]) -> None:
        if objection := self.rules.objection(kind, order, today()):
            raise objection
        earlier = f"An earlier request for order {order.id}"
        if any(entry.state == "unconfirmed" for entry in history):
            raise NeedsPerson(f"{earlier} is not confirmed yet.", "unconfirmed")
        if any(entry.state == "held" for entry in history):
            raise Refusal(f"{earlier} is waiting for our team's approval.", "awaiting_approval")

    def _price(
        self, kind: Kind, order: Order, units: Mapping[int, int], history: Sequence[Entry]
    ) -> Proposal:
        done = ledger.done(history)
        proposal = refunds.price(kind, order, units, done, self.rules.refunds_shipping(kind))
        # The limit is on the order, or a large refund could be taken as several small ones.
        in_all = sum((action.amount for action in done), proposal.amount)
        return proposal.model_copy(update={"needs_approval": self.rules.needs_approval(in_all)})

    def _open(self, customer_id: str, order_id: str) -> tuple[Order, list[Entry]]:
        """Return one of the customer's orders as it stands, with its actions."""
        own = {order.id: order for order in self._own(customer_id)}
        spellings = (order_id, f"#{order_id}", order_id.removeprefix("#"))
        found = next((own[spelling] for spelling in spellings if spelling in own), None)
        if found is None:
            raise Refusal(f"I can't find order {order_id} on your account.", "unknown_order")
        history = ledger.of_order(self.db, self.shop, found.id)
        return ledger.overlay(found, history), history

    def _own(self, customer_id: str) -> list[Order]:
        orders = map(Order.model_validate, self.backend.orders(customer_id))
        return [order for order in orders if order.customer_id == customer_id]

    def _journeys(self, order: Order) -> list[str]:
        if not order.parcels and order.status in ("shipped", "fulfilled"):
            return ["I have no tracking details for it."]
        parcels = order.parcels[: wording.MAX_LISTED]
        return [
            wording.journey(parcel, self.backend.tracking(parcel)).strip() for parcel in parcels
        ]


def today() -> date:
    return datetime.now(UTC).date()


def options(order: Order, rules: Rules) -> list[str]:
    """Say what the customer can still do with the order."""
    said: dict[Kind, str] = {
        "return": f"You can return it until {wording.day(rules.last_return_day(order))}.",
        "cancellation": "You can still cancel it.",
    }
    return [text for kind, text in said.items() if not rules.objection(kind, order, today())]


def _units(kind: Kind, order: Order, items: Mapping[str, int] | None) -> dict[int, int]:
    """Turn labels into line numbers, and check that the order has that many to give back."""
    owed = order.is_partly_sent
    left = {n: i.kept for n, i in enumerate(order.items) if i.kept and not (owed and i.unsent)}
    numbers = {label: number for number, label in enumerate(order.lines)}
    units = left if items is None else {}
    for label, count in (items or {}).items():
        if label not in numbers:
            raise Refusal(f"I can't find {label} in order {order.id}.", "unknown_item")
        item = order.items[line := numbers[label]]
        if not item.kept:
            raise Refusal(
                f"{item.name} from order {order.id} already has a return.", "already_returned"
            )
        if line not in left:
            raise Refusal(f"{item.name} from order {order.id} has not been sent yet.", "status")
        if not 0 < count <= item.kept:
            raise Refusal(f"Order {order.id} has {item.kept} x {item.name} to return.", "quantity")
        units[line] = count
    if not units:
        raise Refusal(f"No item of order {order.id} is chosen.", "quantity")
    if kind == "cancellation" and units != left:
        raise whole_order_only(order)
    return dict(sorted(units.items()))


def whole_order_only(order: Order) -> Refusal:
    return Refusal(
        f"I can only cancel a whole order, and order {order.id} has {wording.names(order.items)}. "
        "I have changed nothing. You can ask me to cancel all of it, or ask for a person.",
        "whole_order_only",
    )


def _lines(kind: Kind, order: Order, shown: Sequence[Item]) -> dict[int, int]:
    """Find the lines that the customer was shown, provided that the order still holds them."""
    labels = {(item.name, item.price): label for label, item in order.lines.items()}
    items = {labels.get((item.name, item.price), ""): item.quantity for item in shown}
    try:
        return _units(kind, order, items if len(items) == len(shown) else {})
    except Refusal as refusal:
        raise (refusal if refusal.code == "already_returned" else _changed(order)) from None


def _changed(order: Order) -> Refusal:
    return Refusal(
        f"Order {order.id} has changed since I asked, so I did nothing. Please ask again.",
        "changed",
    )


def _action(order: Order, proposal: Proposal, units: Mapping[int, int]) -> Action:
    items = (
        item.model_copy(update={"returned": order.items[line].returned})
        for item, line in zip(proposal.items, units, strict=True)
    )
    return Action(
        id=f"{proposal.kind[0]}-{secrets.token_hex(4)}".upper(),
        kind=proposal.kind,
        order_id=order.id,
        customer_id=order.customer_id,
        items=tuple(items),
        amount=proposal.amount,
        shipping=proposal.shipping,
        currency=order.currency,
        created_at=datetime.now(UTC),
    )
