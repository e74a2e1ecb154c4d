"""Finding the threads that have a run with some words and facts, the latest such run first."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from loopcap.errors import UsageError
from loopcap.store.database import Database
from loopcap.store.listing import Scope
from loopcap.store.schema import runs, threads
from loopcap.store.schema import search_entries as entries
from loopcap.store.search import indexing, terms
from loopcap.text import brief, storable

MAX_TERMS = 32
_NEAR = 1500  # entries that Postgres reads in order, before it turns to its index
_FACETS = ("status", "reason", "tool", "failed_tool", "waited")
_FTS = sa.table("search_index", sa.column("rowid"), sa.column("search_index"))

Clauses = list[list[str]]  # An entry needs a term of each.


@dataclass(frozen=True)
class Wanted:
    """What one run of a thread must all have. A time without a zone is local."""

    words: str = ""
    status: str | None = None
    reason: str | None = None
    tool: str | None = None
    failed_tool: str | None = None
    waited: bool = False  # for a person
    since: datetime | None = None
    until: datetime | None = None

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))


class Match(NamedTuple):
    run_id: str
    status: str
    created_at: float
    text: str  # the part of the message or the answer that matched, or else the message's start


def find(
    db: Database,
    wanted: Wanted,
    scope: Scope,
    limit: int,
    after: str | None = None,
    *,
    as_owner: bool = False,
) -> dict[str, Match]:
    """Return each thread's id with its run that matched. An owner finds only what they can read."""
    clauses = _clauses(wanted, scope, as_owner)
    low, high = _place(wanted.since, 0), _place(wanted.until, 2**62)
    matches = [entries.c.id >= low, entries.c.id < high, *_holding(clauses)]
    indexing.catch_up(db)
    found: dict[str, str] = {}
    with db.read() as connection:
        newest = sa.select(entries.c.thread_id, sa.func.max(entries.c.id)).join(
            threads, threads.c.id == entries.c.thread_id
        )
        newest = newest.where(*matches, *scope.conditions()).group_by(entries.c.thread_id)
        if after is not None:
            last = connection.execute(newest.where(entries.c.thread_id == storable(after))).first()
            high = last[1] if last else low
        while len(found) < limit:
            chunk = _candidates(db, connection, clauses, low, high, min(2 * limit, 1000))
            # A thread stands at its latest match, which may be on an earlier page.
            theirs = newest.where(entries.c.thread_id.in_({row.thread_id for row in chunk}))
            places = dict(connection.execute(theirs).all())
            for row in chunk:
                if places.get(row.thread_id) == row.id and len(found) < limit:
                    found[row.thread_id] = row.run_id
            if len(chunk) < min(2 * limit, 1000):
                break
            high = chunk[-1].id
        return _described(connection, found, terms.asked(wanted.words), as_owner)


def _clauses(wanted: Wanted, scope: Scope, as_owner: bool) -> Clauses:
    words = terms.asked(wanted.words)
    if len(words) > MAX_TERMS or (wanted.words.strip() and not words):
        raise UsageError(f"Search for 1 to {MAX_TERMS} words or numbers.")
    marks = [terms.SHOWN] if as_owner else [terms.SHOWN, terms.HIDDEN]
    facts = {name: getattr(wanted, name) for name in _FACETS} | {"owner": scope.owner}
    facts["status"] = "running" if wanted.status == "queued" else wanted.status
    clauses = [[mark + word for mark in marks] for word in words]
    clauses += [[terms.facet(name, value)] for name, value in facts.items() if value]
    return clauses + ([[terms.facet("agent", a) for a in scope.agents]] if scope.agents else [])


def _place(moment: datetime | None, otherwise: int) -> int:
    try:
        return otherwise if moment is None else int(moment.timestamp() * indexing.IDS_A_SECOND)
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{moment} is out of range. Give a time after 1970.") from None


def _holding(clauses: Clauses, words: Any = entries.c.words) -> list[sa.ColumnElement[bool]]:
    return [sa.or_(*(words.like(f"% {term} %") for term in clause)) for clause in clauses]


def _candidates(
    db: Database, connection: sa.Connection, clauses: Clauses, low: int, high: int, limit: int
) -> Sequence[Any]:
    """Return the latest matching entries below `high`, without reading all that match."""

    def latest(source: Any, *conditions: sa.ColumnElement[bool]) -> Sequence[Any]:
        query = sa.select(*source.c["id", "thread_id", "run_id"]).where(*conditions)
        return connection.execute(query.order_by(source.c.id.desc()).limit(limit)).all()

    in_span = (entries.c.id >= low, entries.c.id < high)
    if not clauses:
        return latest(entries, *in_span)
    if db.is_sqlite:  # FTS5 reads its matches in the order of their ids.
        pattern = " AND ".join("(" + " OR ".join(f'"{t}"' for t in each) + ")" for each in clauses)
        ids = sa.select(_FTS.c.rowid).where(_FTS.c.search_index.match(pattern))
        ids = ids.where(_FTS.c.rowid >= low, _FTS.c.rowid < high)
        return latest(entries, entries.c.id.in_(ids.order_by(_FTS.c.rowid.desc()).limit(limit)))
    # GIN has no order, so a common word would cost all its matches. It is soon found in order,
    # and a rare one is not. The planner cannot tell which it has, so both are tried.
    near = sa.select(entries).where(*in_span).order_by(entries.c.id.desc()).limit(_NEAR).subquery()
    if len(rows := latest(near, *_holding(clauses, near.c.words))) == limit:
        return rows
    split = sa.func.string_to_array(entries.c.words, sa.literal_column("' '"))
    overlaps = [split.op("&&")(sa.cast(clause, sa.ARRAY(sa.Text))) for clause in clauses]
    connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
    indexed = sa.select(*entries.c["id", "thread_id", "run_id"]).where(*overlaps)
    matched = indexed.cte().prefix_with("MATERIALIZED")
    return latest(matched, matched.c.id >= low, matched.c.id < high)


def _described(
    connection: sa.Connection, found: dict[str, str], words: list[str], as_owner: bool
) -> dict[str, Match]:
    texts = [sa.func.substr(runs.c[name], 1, terms.TEXT_CHARS) for name in ("input", "answer")]
    query, ids = sa.select(*runs.c["id", "status", "created_at"], *texts), list(found.values())
    matches = {}
    for start in range(0, len(ids), 500):
        for row in connection.execute(query.where(runs.c.id.in_(ids[start : start + 500]))):
            readable = row[3:4] if as_owner and row.status != "answered" else row[3:]
            matches[row.id] = Match(row.id, row.status, row.created_at, _excerpt(readable, words))
    return {thread_id: matches[run_id] for thread_id, run_id in found.items()}


def _excerpt(texts: Sequence[str], words: list[str]) -> str:
    for text in texts:
        plain = terms.folded(text)
        if places := [plain.index(word) for word in words if word in plain]:
            start = text.rfind(" ", 0, max(min(places) - 50, 0)) + 1
            start = max(start, min(places) - 80)
            return "…" * (start > 0) + brief(text[start:], 200)
    return brief(texts[0], 200)
