"""The record of returns and cancellations, which no import and no backend can undo."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

import sqlalchemy as sa

from loopcap.agents.support.shop.orders import Action, Item, Order
from loopcap.agents.support.shop.sql import SAMPLE
from loopcap.agents.support.tables import shop_actions
from loopcap.errors import NotFoundError, UsageError
from loopcap.store import outbox
from loopcap.store.database import Database

State = Literal["unconfirmed", "done", "refused"]


class Entry(NamedTuple):
    action: Action
    state: State
    key: str


def entries(db: Database, shop: str, customer_id: str | None = None) -> list[Entry]:
    """A shop's actions, or one customer's, oldest first."""
    query = sa.select(shop_actions).where(shop_actions.c.shop == shop)
    if customer_id is not None:
        query = query.where(shop_actions.c.customer_id == customer_id)
    with db.read() as connection:
        rows = connection.execute(query.order_by(*shop_actions.c["created_at", "number"]))
        return [Entry(Action.model_validate(row.body), row.state, row.key) for row in rows]


def of_order(db: Database, shop: str, order_id: str) -> list[Entry]:
    query = sa.select(shop_actions).filter_by(shop=shop, order_id=order_id)
    with db.read() as connection:
        rows = connection.execute(query.order_by(shop_actions.c.number))
        return [Entry(Action.model_validate(row.body), row.state, row.key) for row in rows]


def claim(db: Database, shop: str, entry: Entry, number: int) -> bool:
    """Record the order's action with this number. False means that another got there first."""
    action = entry.action
    row = {"id": action.id, "shop": shop, "customer_id": action.customer_id, "key": entry.key}
    row |= {"order_id": action.order_id, "state": entry.state}
    insert = db.insert_missing(shop_actions).values(
        **row, number=number, created_at=db.now, body=action.model_dump(mode="json")
    )
    with db.write() as connection:
        won = connection.scalar(insert.returning(shop_actions.c.id)) is not None
        if won and entry.state == "done":
            _announce(connection, shop, action)
    return won


def settle(db: Database, action_id: str, state: State) -> None:
    """Record what the shop's own system did with an unconfirmed action."""
    query = sa.select(shop_actions).filter_by(id=action_id).with_for_update()
    with db.write() as connection:
        row = connection.execute(query).first()
        if row is None:
            raise NotFoundError(f"No action has the id {action_id}. See `loopcap shop actions`.")
        if row.state == "unconfirmed":
            connection.execute(shop_actions.update().filter_by(id=action_id).values(state=state))
            if state == "done":
                _announce(connection, row.shop, Action.model_validate(row.body))
        elif row.state != state:
            raise UsageError(f"{action_id} is already {row.state}, and that cannot be changed.")


def _announce(connection: sa.Connection, shop: str, action: Action) -> None:
    if shop != SAMPLE:
        outbox.enqueue(connection, f"{action.kind}.created", action.model_dump(mode="json"))


def overlay(order: Order, history: Sequence[Entry]) -> Order:
    """The order as it stands after its actions, whether or not the shop's data shows them yet."""
    items = _one_line_each(order.items)
    done = [entry.action for entry in history if entry.state == "done"]
    for sent in (item for action in done if action.kind == "return" for item in action.items):
        if (line := _line_of(sent, items)) is not None:
            returned = max(items[line].returned, sent.returned + sent.quantity)
            items[line] = items[line].model_copy(update={"returned": returned})
    status = order.status
    if any(action.kind == "cancellation" for action in done):
        status = "cancelled"
    elif status != "cancelled" and not any(item.kept for item in items):
        status = "returned"
    return order.model_copy(update={"items": tuple(items), "status": status})


def is_traceable(order: Order, history: Sequence[Entry]) -> bool:
    """False once a returned item is renamed, since it could then be returned again."""
    sent = (item for entry in history if entry.state == "done" for item in entry.action.items)
    return all(_line_of(item, order.items) is not None for item in sent)


def _line_of(sent: Item, items: Sequence[Item]) -> int | None:
    named = [i for i, item in enumerate(items) if item.name.casefold() == sent.name.casefold()]
    lines = [i for i in named if items[i].price == sent.price] or named
    return lines[0] if len(lines) == 1 else None


def _one_line_each(items: Sequence[Item]) -> list[Item]:
    lines: dict[tuple[str, Decimal], Item] = {}
    for item in items:
        if twin := lines.get(key := (item.name.casefold(), item.price)):
            quantity, returned = twin.quantity + item.quantity, twin.returned + item.returned
            item = twin.model_copy(update={"quantity": quantity, "returned": returned})
        lines[key] = item
    return list(lines.values())
