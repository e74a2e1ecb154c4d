"""The service desk: every read and every action, for one customer at a time, under the rules."""

import re
import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Literal

from pydantic import BaseModel

from loopcap.agents.support import webhook
from loopcap.agents.support.shop import ledger, resolving, wording
from loopcap.agents.support.shop.orders import Action, Item, Order, OrderBackend, total
from loopcap.agents.support.shop.resolving import Wanted
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sql import OWN, SqlBackend
from loopcap.errors import ToolError
from loopcap.store.database import Database

Kind = Literal["return", "cancellation"]
_ABOUT_A_REFUND = re.compile(r"\bmy (return|refund|cancellation|money)\b", re.IGNORECASE)


class NeedsPerson(ToolError):
    """The records do not allow a safe decision."""

    MARK = "A person must look at this."

    def __str__(self) -> str:
        return f"{self.MARK} {super().__str__()}"


class Proposal(BaseModel):
    """Exactly what the customer is asked to confirm."""

    kind: Kind
    order_id: str
    items: tuple[Item, ...]
    currency: str


def question(proposals: Sequence[Proposal]) -> str:
    offers = [
        f"I can {'start a return from' if p.kind == 'return' else 'cancel'} order {p.order_id}:\n"
        f"{wording.priced(p.items, p.currency)}\n"
        f"The refund would be {wording.money(total(p.items), p.currency)}."
        for p in proposals
    ]
    return "\n".join([*offers, "Shall I go ahead? Please answer yes or no."])


class Desk:
    def __init__(self, db: Database, backend: OrderBackend, rules: Rules, shop: str = OWN) -> None:
        self.db, self.backend, self.rules, self.shop = db, backend, rules, shop

    def orders(self, customer_id: str) -> list[Order]:
        """The customer's orders, newest first. Nothing else is ever in reach of a tool."""
        history = defaultdict(list)
        for entry in ledger.entries(self.db, self.shop, customer_id):
            history[entry.action.order_id].append(entry)
        orders = [ledger.overlay(order, history[order.id]) for order in self._own(customer_id)]
        return sorted(orders, key=lambda order: (order.placed_at, order.id), reverse=True)

    def describe(self, customer_id: str, wanted: Wanted) -> str:
        suits = _has_refund if _ABOUT_A_REFUND.search(wanted.message) else lambda _: True
        order = resolving.find_order(self.orders(customer_id), wanted, suits)
        amount = wording.money(total(order.items), order.currency)
        facts = [wording.status(order)]
        facts.append(f"It was placed on {wording.day(order.placed_at)} and came to {amount}.")
        facts += self._journeys(order) if order.status == "shipped" else []
        if self._objection("return", order) is None:
            facts.append(
                f"You can return it until {wording.day(self.rules.last_return_day(order))}."
            )
        if self._objection("cancellation", order) is None:
            facts.append("You can still cancel it.")
        history = ledger.of_order(self.db, self.shop, order.id)
        facts += [wording.record(entry.action) for entry in history if entry.state == "done"]
        return " ".join(facts)

    def track(self, customer_id: str, wanted: Wanted) -> str:
        orders = self.orders(customer_id)
        has_shipped = any(order.status == "shipped" for order in orders)
        awaited = ("shipped",) if has_shipped else ("pending", "processing")
        order = resolving.find_order(orders, wanted, lambda o: o.status in awaited)
        return " ".join([wording.status(order), *self._journeys(order)])

    def propose(self, kind: Kind, customer_id: str, wanted: Wanted) -> Proposal:
        """Work out what the customer asks for, or raise a `ToolError` that tells them why not."""
        order = resolving.find_order(
            self.orders(customer_id), wanted, lambda o: not self._objection(kind, o)
        )
        self._check(kind, order, ledger.of_order(self.db, self.shop, order.id))
        items = resolving.find_items(order, wanted) if kind == "return" else _remaining(order)
        return Proposal(kind=kind, order_id=order.id, items=tuple(items), currency=order.currency)

    def carry_out(self, customer_id: str, proposal: Proposal, key: str) -> Action:
        """Check the rules again and act. The same `key` gives the same action, not a second."""
        entry = self._claim(customer_id, proposal, key)
        if entry.state == "refused":
            raise ToolError("The shop refused this, so nothing was changed.")
        if entry.state == "unconfirmed":
            try:
                self.backend.submit(entry.action)
            except ToolError:
                ledger.settle(self.db, entry.action.id, "refused")
                raise
            ledger.settle(self.db, entry.action.id, "done")
        webhook.deliver_soon(self.db)
        return entry.action

    def _claim(self, customer_id: str, proposal: Proposal, key: str) -> ledger.Entry:
        while True:
            history = ledger.of_order(self.db, self.shop, proposal.order_id)
            if earlier := next((entry for entry in history if entry.key == key), None):
                return earlier
            found = next((o for o in self._own(customer_id) if o.id == proposal.order_id), None)
            if found is None:
                raise ToolError(f"I can't find order {proposal.order_id} on your account.")
            order = ledger.overlay(found, history)
            self._check(proposal.kind, order, history)
            action = _action(order, proposal)
            # For the built-in backend the record is the effect, so nothing is left to confirm.
            is_builtin = type(self.backend).submit is SqlBackend.submit
            entry = ledger.Entry(action, "done" if is_builtin else "unconfirmed", key)
            if ledger.claim(self.db, self.shop, entry, len(history) + 1):
                return entry

    def _journeys(self, order: Order) -> list[str]:
        if not order.parcels and order.status == "shipped":
            return ["I have no tracking details for it."]
        parcels = order.parcels[: wording.MAX_LISTED]
        return [
            wording.journey(parcel, self.backend.tracking(parcel)).strip() for parcel in parcels
        ]

    def _own(self, customer_id: str) -> list[Order]:
        orders = map(Order.model_validate, self.backend.orders(customer_id))
        return [order for order in orders if order.customer_id == customer_id]

    def _objection(self, kind: Kind, order: Order) -> str | None:
        if kind == "return":
            return self.rules.against_return(order, today())
        return self.rules.against_cancelling(order)

    def _check(self, kind: Kind, order: Order, history: Sequence[ledger.Entry]) -> None:
        if objection := self._objection(kind, order):
            raise ToolError(objection)
        if any(entry.state == "unconfirmed" for entry in history):
            raise NeedsPerson(f"An earlier request for order {order.id} is not confirmed yet.")
        if not ledger.is_traceable(order, history):
            raise NeedsPerson(f"The items of order {order.id} have changed since its last return.")


def today() -> date:
    return datetime.now(UTC).date()


def _has_refund(order: Order) -> bool:
    return order.status in ("cancelled", "returned") or any(item.returned for item in order.items)


def _remaining(order: Order) -> list[Item]:
    return [Item(name=i.name, price=i.price, quantity=i.kept) for i in order.items if i.kept]


def _action(order: Order, proposal: Proposal) -> Action:
    """The action, provided that the order still holds all that the customer was shown."""
    lines = {(item.name, item.price): item for item in order.items}
    changed = ToolError(
        f"Order {order.id} has changed since I asked, so I did nothing. Please ask again."
    )
    items = []
    for item in proposal.items:
        line = lines.pop((item.name, item.price), None)
        if line and line.returned and not line.kept:
            raise ToolError(f"{item.name} from order {order.id} already has a return.")
        if line is None or line.kept < item.quantity or order.currency != proposal.currency:
            raise changed
        items.append(item.model_copy(update={"returned": line.returned}))
    if not items or (proposal.kind == "cancellation" and list(proposal.items) != _remaining(order)):
        raise changed
    return Action(
        id=f"{proposal.kind[0]}-{secrets.token_hex(4)}".upper(),
        kind=proposal.kind,
        order_id=order.id,
        customer_id=order.customer_id,
        items=tuple(items),
        amount=total(items),
        currency=order.currency,
        created_at=datetime.now(UTC),
    )
