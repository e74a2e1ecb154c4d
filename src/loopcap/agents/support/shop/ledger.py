"""The record of returns and cancellations, which no import and no backend can undo."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from loopcap.agents.support.shop.orders import Action, Order, Status, line_of, merged
from loopcap.agents.support.shop.sql import SAMPLE
from loopcap.agents.support.tables import shop_actions
from loopcap.errors import NotFoundError, UsageError
from loopcap.store import outbox
from loopcap.store.database import Database

# "Held" waits for a person's approval, and "unconfirmed" for the shop's own system.
State = Literal["held", "unconfirmed", "done", "refused"]
_EVENTS = {"held": "held", "done": "created"}


class Hold(BaseModel):
    """What an approval must know of the moment when the customer said yes."""

    status: Status
    is_external: bool


class Entry(NamedTuple):
    action: Action
    state: State
    key: str
    hold: Hold | None = None


def entries(db: Database, shop: str, customer_id: str | None = None) -> list[Entry]:
    """Return a shop's actions, or one customer's, oldest first."""
    query = sa.select(shop_actions).where(shop_actions.c.shop == shop)
    if customer_id is not None:
        query = query.where(shop_actions.c.customer_id == customer_id)
    return _read(db, query.order_by(*shop_actions.c["created_at", "number"]))


def of_order(db: Database, shop: str, order_id: str) -> list[Entry]:
    query = sa.select(shop_actions).filter_by(shop=shop, order_id=order_id)
    return _read(db, query.order_by(shop_actions.c.number))


def find(db: Database, shop: str, action_id: str) -> Entry:
    if found := _read(db, sa.select(shop_actions).filter_by(shop=shop, id=action_id)):
        return found[0]
    raise _unknown(action_id)


def done(history: Sequence[Entry]) -> list[Action]:
    return [entry.action for entry in history if entry.state == "done"]


def claim(db: Database, shop: str, entry: Entry, number: int) -> bool:
    """Record the order's action with this number. False means that another got there first."""
    action = entry.action
    row = {"id": action.id, "shop": shop, "customer_id": action.customer_id, "key": entry.key}
    row |= {"order_id": action.order_id, "state": entry.state}
    body = action.model_dump(mode="json") | (
        {"hold": entry.hold.model_dump()} if entry.hold else {}
    )
    insert = db.insert_missing(shop_actions).values(
        **row, number=number, created_at=db.now, body=body
    )
    with db.write() as connection:
        won = connection.scalar(insert.returning(shop_actions.c.id)) is not None
        if won:
            _announce(connection, shop, action, entry.state)
    return won


def settle(db: Database, action_id: str, state: State) -> None:
    """Record what the shop's own system did with an unconfirmed action."""
    before = _move(db, action_id, "unconfirmed", state)
    if before == "held":
        raise UsageError(f"{action_id} waits for approval. Use `loopcap shop approve` or `reject`.")
    if before not in ("unconfirmed", state):
        raise UsageError(f"{action_id} is already {before}, and that cannot be changed.")


def release(db: Database, action_id: str, state: State) -> None:
    """Record a person's decision on a held action. Only the first decision counts."""
    if (before := _move(db, action_id, "held", state)) != "held":
        raise UsageError(f"{action_id} is already {before}, and does not wait for approval.")


def overlay(order: Order, history: Sequence[Entry]) -> Order:
    """Return the order after its actions, whether or not the shop's data shows them yet."""
    items, actions = list(merged(order.items)), done(history)
    for sent in (item for action in actions if action.kind == "return" for item in action.items):
        if (line := line_of(sent, items)) is not None:
            returned = max(items[line].returned, sent.returned + sent.quantity)
            items[line] = items[line].model_copy(update={"returned": returned})
    status = order.status
    if any(action.kind == "cancellation" for action in actions):
        status = "cancelled"
    elif status != "cancelled" and not any(item.kept for item in items):
        status = "returned"
    return order.model_copy(update={"items": tuple(items), "status": status})


def _move(db: Database, action_id: str, old: State, new: State) -> State:
    """Change an action's state if it is `old`, and return the state that it had."""
    query = sa.select(shop_actions).filter_by(id=action_id).with_for_update()
    with db.write() as connection:
        if (row := connection.execute(query).first()) is None:
            raise _unknown(action_id)
        entry = _entry(row)
        if entry.state == old:
            connection.execute(shop_actions.update().filter_by(id=action_id).values(state=new))
            _announce(connection, row.shop, entry.action, new)
    return entry.state


def _announce(connection: sa.Connection, shop: str, action: Action, state: State) -> None:
    if shop != SAMPLE and state in _EVENTS:
        event = f"{action.kind}.{_EVENTS[state]}"
        outbox.enqueue(connection, event, action.model_dump(mode="json"))


def _read(db: Database, query: sa.Executable) -> list[Entry]:
    with db.read() as connection:
        return [_entry(row) for row in connection.execute(query)]


def _entry(row: Any) -> Entry:
    body = dict(row.body)
    hold = body.pop("hold", None)
    return Entry(Action.model_validate(body), row.state, row.key, hold and Hold(**hold))


def _unknown(action_id: str) -> NotFoundError:
    return NotFoundError(f"No action has the id {action_id}. See `loopcap shop actions`.")
