"""Telling the shop about tickets, returns and cancellations, at least once.

An event is stored in the transaction that causes it, and deleted when the shop has taken it.
Requests are signed as https://www.standardwebhooks.com describes.
"""

import base64
import hmac
import json
import logging
import os
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa

from loopcap.errors import StoreError, UsageError
from loopcap.store.database import Database
from loopcap.store.outbox import URL_VARIABLE, outbox
from loopcap.text import brief

SECRET_VARIABLE = "LOOPCAP_WEBHOOK_SECRET"
TIMEOUT_SECONDS = 10
RETRY_SECONDS = (1, 5, 30, 300, 1800, 3600)
_HOLD_SECONDS = 60

_log = logging.getLogger(__name__)
_couriers: dict[Database, threading.Event] = {}
_hiring = threading.Lock()


def _forget_couriers() -> None:
    global _hiring
    _hiring = threading.Lock()
    _couriers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_couriers)  # Threads do not survive a fork.


def settings() -> tuple[str, bytes] | None:
    """The address and the signing key, or None if no webhook is set."""
    url, secret = os.environ.get(URL_VARIABLE), os.environ.get(SECRET_VARIABLE, "")
    if not url:
        return None
    try:
        parts = urlsplit(url)
        if secret.startswith("whsec_"):
            key = base64.b64decode(secret.removeprefix("whsec_") + "==")
        else:
            key = secret.encode()
    except ValueError as error:
        raise UsageError(f"{URL_VARIABLE} or {SECRET_VARIABLE} is malformed: {error}.") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError(f"{URL_VARIABLE} must be an address such as https://shop.example/hook.")
    if not key:
        raise UsageError(f"{URL_VARIABLE} is set, so set {SECRET_VARIABLE} too, to sign with.")
    return url, key


def undelivered(db: Database) -> list[dict[str, Any]]:
    with db.read() as connection:
        rows = connection.execute(sa.select(outbox).order_by(outbox.c.id)).all()
    return [
        {"id": row.id, "attempts": row.attempts, "error": row.error, **json.loads(row.body)}
        for row in rows
    ]


def deliver(db: Database, *, ahead_of_time: bool = False) -> int:
    """Try each event that is due once, and return how many the shop took."""
    target = settings()
    taken, after = 0, ""
    while target and (row := _take_next(db, after, ahead_of_time)):
        after, error = row.id, _post(*target, row.id, row.body)
        delay = RETRY_SECONDS[min(row.attempts, len(RETRY_SECONDS) - 1)]
        later = outbox.update().values(
            attempts=row.attempts + 1, due_at=db.now + delay, error=error
        )
        with db.write() as connection:
            connection.execute((later if error else outbox.delete()).where(outbox.c.id == row.id))
        taken += not error
    return taken


def deliver_soon(db: Database) -> None:
    """Have a background thread deliver and retry until nothing is left."""
    if settings():
        with _hiring:
            if db not in _couriers:
                _couriers[db] = threading.Event()
                threading.Thread(target=_courier, args=(db,), daemon=True).start()
            _couriers[db].set()


def flush(db: Database) -> int:
    """Before a process exits, give new events their first try. Return how many are left."""
    if not settings():
        return 0
    deliver_soon(db)
    give_up = time.monotonic() + TIMEOUT_SECONDS + 1
    while any(not event["attempts"] for event in undelivered(db)) and time.monotonic() < give_up:
        time.sleep(0.05)
    return len(undelivered(db))


def _courier(db: Database) -> None:
    woken = _couriers[db]
    while True:
        woken.clear()
        try:
            deliver(db)
            with db.read() as connection:
                wait = connection.scalar(sa.select(sa.func.min(outbox.c.due_at) - db.now))
        except (StoreError, UsageError) as error:
            _log.warning("Webhook delivery is delayed: %s", error)
            wait = _HOLD_SECONDS
        with _hiring:
            if not os.environ.get(URL_VARIABLE) or (wait is None and not woken.is_set()):
                del _couriers[db]
                return
        woken.wait(min(max(wait or 0, 0.05), _HOLD_SECONDS))


def _take_next(db: Database, after: str, ahead_of_time: bool) -> sa.Row[Any] | None:
    """Take an event by moving its due time, so that a sender that dies only delays it."""
    query = sa.select(outbox).where(outbox.c.id > after).order_by(outbox.c.id).limit(1)
    if not ahead_of_time:
        # A time further off than any that we set means that the clock was set back.
        waits = {n: max(delay, _HOLD_SECONDS) for n, delay in enumerate((0, *RETRY_SECONDS))}
        longest = sa.case(waits, value=outbox.c.attempts, else_=max(waits.values()))
        left = outbox.c.due_at - db.now
        query = query.where((left <= 0) | (left > longest))
    with db.write() as connection:
        if row := connection.execute(query.with_for_update(skip_locked=True)).first():
            held = outbox.update().filter_by(id=row.id).values(due_at=db.now + _HOLD_SECONDS)
            connection.execute(held)
    return row


def _post(url: str, key: bytes, event_id: str, body: str) -> str:
    """Send one event, and return what went wrong, or ""."""
    import httpx2

    now = str(int(time.time()))
    digest = hmac.digest(key, f"{event_id}.{now}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    try:
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as reply:
            return "" if reply.is_success else f"HTTP {reply.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return brief(f"{type(error).__name__}: {error}", 200)
