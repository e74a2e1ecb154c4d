"""The rows in which a thread keeps the state of a user's own graph."""

from collections.abc import Mapping

import sqlalchemy as sa

from loopcap.store import driver
from loopcap.store.schema import graph_rows

_OF_THREAD = graph_rows.c.thread_id == sa.bindparam("thread")
_READ = sa.select(graph_rows.c.name, graph_rows.c.body).where(_OF_THREAD)
_DELETE = graph_rows.delete().where(_OF_THREAD, graph_rows.c.name == sa.bindparam("name"))
# SQLite and Postgres share these words, but not SQLAlchemy's construct for them.
_PUT = sa.text(
    "INSERT INTO graph_rows (thread_id, name, body) VALUES (:thread, :name, :body)"
    " ON CONFLICT (thread_id, name) DO UPDATE SET body = excluded.body"
)


def read(connection: sa.Connection, thread_id: str) -> dict[str, bytes]:
    return {row.name: row.body for row in connection.execute(_READ, {"thread": thread_id})}


def write(connection: sa.Connection, thread_id: str, changes: Mapping[str, bytes | None]) -> None:
    """Store each row, or delete it if its body is None."""
    rows = [{"thread": thread_id, "name": name, "body": body} for name, body in changes.items()]
    driver.execute(connection, _DELETE, *(row for row in rows if row["body"] is None))
    driver.execute(connection, _PUT, *(row for row in rows if row["body"] is not None))
