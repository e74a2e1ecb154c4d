"""Deleting threads: old ones, one by its id, or all of an owner's."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from pydantic_core import from_json

from loopcap.store.database import Database
from loopcap.store.outbox import outbox
from loopcap.store.schema import HAS_WORK, runs, threads, tickets
from loopcap.store.search import indexing

_BATCH = 500


def prune(db: Database, older_than_seconds: float) -> int:
    """Delete quiet threads, whole. One with an open run or an open ticket stays."""
    has_work = sa.exists().where(runs.c.thread_id == threads.c.id, runs.c.is_open == sa.true())
    has_ticket = sa.exists().where(tickets.c.thread_id == threads.c.id, tickets.c.status == "open")
    is_old = threads.c.updated_at < db.now - older_than_seconds
    doomed = sa.select(threads.c.id).where(is_old, ~has_work, ~has_ticket).limit(_BATCH)
    deleted = 0
    while True:
        # Short transactions, so that live runs can renew their leases in between.
        with db.write() as connection:
            ids = connection.scalars(doomed.with_for_update(skip_locked=True)).all()
            # Look again under the lock: on Postgres a message may have come meanwhile.
            still_quiet = threads.delete().where(threads.c.id.in_(ids), ~has_work, ~has_ticket)
            deleted += connection.execute(still_quiet).rowcount
        if len(ids) < _BATCH:
            if deleted:
                indexing.purge(db)
            return deleted


def owned_by(db: Database, owner: str) -> Sequence[str]:
    with db.read() as connection:
        return connection.scalars(sa.select(threads.c.id).where(threads.c.owner == owner)).all()


def with_work(db: Database, thread_ids: Collection[str]) -> set[str]:
    with db.read() as connection:
        return set(connection.scalars(sa.select(runs.c.thread_id).where(HAS_WORK))) & {*thread_ids}


def erase(db: Database, thread_ids: Sequence[str], owner: str | None = None) -> int:
    """Delete threads with all that hangs on them, and whatever else is stored for `owner`."""
    deleted = 0
    for start in range(0, len(thread_ids) or 1, _BATCH):
        batch = thread_ids[start : start + _BATCH]
        with db.write() as connection:
            if db.is_sqlite:  # Otherwise the text would stay in the file's free pages.
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            _drop_announcements(connection, set(batch), owner)
            if owner is not None and start == 0:
                _drop_customer(connection, owner)
            deleted += connection.execute(threads.delete().where(threads.c.id.in_(batch))).rowcount
    indexing.purge(db)
    return deleted


def _drop_announcements(
    connection: sa.Connection, thread_ids: Collection[str], owner: str | None
) -> None:
    for event_id, body in connection.execute(sa.select(outbox.c.id, outbox.c.body)).all():
        data = from_json(body)["data"]
        if data.get("thread_id") in thread_ids or (owner and data.get("customer_id") == owner):
            connection.execute(outbox.delete().where(outbox.c.id == event_id))


def _drop_customer(connection: sa.Connection, owner: str) -> None:
    """The support agent's customer is its threads' owner."""
    theirs = sa.text("SELECT shop, body FROM shop_orders WHERE customer_id = :owner")
    untrack = sa.text("DELETE FROM shop_tracking WHERE shop = :shop AND id = :id")
    for shop, order in connection.execute(
        theirs.columns(shop=sa.Text, body=sa.JSON), {"owner": owner}
    ).all():
        for parcel in order.get("parcels", ()):
            connection.execute(untrack, {"shop": shop, "id": parcel.get("tracking_id")})
    for table in ("shop_actions", "shop_orders"):
        connection.execute(
            sa.text(f"DELETE FROM {table} WHERE customer_id = :owner"), {"owner": owner}
        )
