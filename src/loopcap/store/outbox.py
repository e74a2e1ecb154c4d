"""Events for the webhook, each stored in the transaction that causes it."""

import json
import os
import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from loopcap.store.schema import metadata

URL_VARIABLE = "LOOPCAP_WEBHOOK_URL"

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("due_at", sa.Double, nullable=False, index=True),
    sa.Column("error", sa.Text, nullable=False),
)


def enqueue(connection: sa.Connection, kind: str, data: Mapping[str, Any]) -> None:
    """With no webhook set this stores nothing, so that setting one later replays no refunds."""
    if os.environ.get(URL_VARIABLE):
        event = {"type": kind, "timestamp": datetime.now(UTC).isoformat(), "data": data}
        # Events go out in the order of their ids, which must rise even if the clock is set back.
        last = connection.scalar(sa.select(sa.func.max(outbox.c.id))) or "msg_0"
        moment = max(time.time_ns(), int(last.removeprefix("msg_")[:16], 16) + 1)
        event_id = f"msg_{moment:016x}{secrets.token_hex(4)}"
        row = {"id": event_id, "body": json.dumps(event), "attempts": 0, "due_at": 0, "error": ""}
        connection.execute(outbox.insert(), row)
