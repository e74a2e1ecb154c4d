"""Indexing and counting the runs of the threads that have changed."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from loopcap.store.database import Database
from loopcap.store.records import RAN
from loopcap.store.schema import (
    IS_UNINDEXED,
    calls,
    runs,
    search_entries,
    threads,
    ticket_replies,
    tickets,
)
from loopcap.store.search import tallies, terms

IDS_A_SECOND = 1_000_000  # An entry's id is its run's start, so a span of time is a span of ids.
_BATCH = 250  # runs
_PASSES = 3
_RESULT_CHARS = 300


@dataclass
class _Found:
    """A run with all that is indexed of it."""

    run: Any
    calls: list[Any] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)


def catch_up(db: Database, should_stop: Callable[[], bool] = lambda: False) -> None:
    """Bring the index up to now. Any number of processes may call this at once."""
    for _ in range(_PASSES):
        changed = sa.select(*threads.c["updated_at", "id", "run_count"]).where(IS_UNINDEXED)
        query = changed = changed.order_by(threads.c.updated_at, threads.c.id).limit(_BATCH)
        missed = 0
        while not should_stop():
            with db.read() as connection:
                if not (rows := connection.execute(query).all()):
                    break
                seen = _one_batch(rows)
                found = _read(connection, [thread_id for _, thread_id in seen])
            missed += len(seen) - _write(db, seen, found)
            query = changed.where(sa.tuple_(threads.c.updated_at, threads.c.id) > seen[-1])
        if not missed:
            return
        time.sleep(0.03)  # Someone else was writing to a thread.


def purge(db: Database) -> None:
    """Rewrite SQLite's index, which until then only marks an erased entry's words as deleted."""
    if db.is_sqlite:
        with db.write() as connection:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
            connection.exec_driver_sql("INSERT INTO search_index(search_index) VALUES ('optimize')")


def _one_batch(rows: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Take few threads if they are long, since live runs wait while a batch is written."""
    before = accumulate((row.run_count for row in rows), initial=0)
    return [row[:2] for row, total in zip(rows, before, strict=False) if total < _BATCH]


def _read(connection: sa.Connection, thread_ids: Sequence[str]) -> list[_Found]:
    """Read the runs that are new, or were open when last read, or have a ticket to reply on."""
    has_ticket = tickets.c.id.is_not(None)
    query = (
        sa.select(
            *runs.c["id", "thread_id", "status", "is_open", "created_at", "ending", "context"],
            *threads.c["agent", "owner"],
            sa.func.substr(runs.c.input, 1, terms.TEXT_CHARS).label("input"),
            sa.func.substr(runs.c.answer, 1, terms.TEXT_CHARS).label("answer"),
            runs.c.progress["usage"].label("usage"),
            runs.c.progress["waited"].as_float().label("waited"),
            tickets.c.id.label("ticket"),
            search_entries.c.id.label("entry"),
            search_entries.c.is_counted,
        )
        .select_from(runs.join(threads).outerjoin(search_entries))
        .outerjoin(tickets, tickets.c.run_id == runs.c.id)
        .where(runs.c.thread_id.in_(thread_ids))
        .where(search_entries.c.is_counted.is_not(True) | has_ticket)
    )
    found = {row.id: _Found(row) for row in connection.execute(query)}
    head = sa.func.substr(calls.c.result, 1, _RESULT_CHARS).label("result")
    made = sa.select(*calls.c["run_id", "tool", "state", "args", "edited"], head)
    said = sa.select(tickets.c.run_id, ticket_replies.c.text).join_from(tickets, ticket_replies)
    ids = list(found)
    for start in range(0, len(ids), 1000):
        batch = ids[start : start + 1000]
        for call in connection.execute(made.where(calls.c.run_id.in_(batch))):
            found[call.run_id].calls.append(call)
        for run_id, text in connection.execute(said.where(tickets.c.run_id.in_(batch))):
            found[run_id].replies.append(text)
    return sorted(found.values(), key=lambda each: each.run.created_at)


def _write(db: Database, seen: Sequence[tuple[Any, ...]], found: list[_Found]) -> int:
    """Store what was read of the threads that have not changed since, and say how many that is."""
    words = {each.run.id: _words(each) for each in found}  # before any lock is taken
    unchanged = sa.select(threads.c.updated_at, threads.c.id, threads.c.indexed_at).where(
        threads.c.id.in_([thread_id for _, thread_id in seen])
    )
    with db.write() as connection:
        if db.is_sqlite:  # Or pages that the index frees would keep words that are later erased.
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        # Never waiting for a thread rules out a deadlock with an erasure.
        rows = connection.execute(unchanged.with_for_update(skip_locked=True, key_share=True))
        then = set(seen)
        ours = {row.id for row in rows if row[:2] in then and row.indexed_at != row.updated_at}
        found = [each for each in found if each.run.thread_id in ours]
        done = threads.update().values(indexed_at=threads.c.updated_at)
        connection.execute(done.where(threads.c.id.in_(ours)))
        old = [each.run.id for each in found if each.run.entry is not None]
        for start in range(0, len(old), 1000):
            stale = search_entries.c.run_id.in_(old[start : start + 1000])
            connection.execute(search_entries.delete().where(stale))
        _insert(db, connection, [each.run for each in found], words)
        counts: dict[tallies.Key, float] = defaultdict(float)
        for each in found:
            if not (each.run.is_open or each.run.is_counted):
                ran = [(c.tool, c.state == "done") for c in each.calls if c.state in RAN]
                tallies.count(counts, each.run, ran)
        tallies.add(db, connection, counts)
    return len(ours)


def _insert(db: Database, connection: sa.Connection, new: list[Any], words: dict[str, str]) -> None:
    rows, last = [], 0
    for run in new:
        last = max(int(run.created_at * IDS_A_SECOND), last + 1)
        about = {"run_id": run.id, "thread_id": run.thread_id, "is_counted": not run.is_open}
        rows.append({"id": last, "words": words[run.id], **about})
    insert = db.insert_missing(search_entries).returning(search_entries.c.run_id)
    step = len(rows)
    while rows:  # A run that began at the same moment as one that is indexed takes a later id.
        placed = set(connection.scalars(insert, rows))
        rows = [row | {"id": row["id"] + step} for row in rows if row["run_id"] not in placed]


def _words(found: _Found) -> str:
    run = found.run
    shown = [run.input, *found.replies]
    hidden = [run.id, run.thread_id, run.owner or "", run.ticket or "", _text(run.context)]
    (shown if run.status == "answered" else hidden).append(run.answer)
    facts = [("agent", run.agent), ("owner", run.owner), ("reason", run.ending.get("reason"))]
    facts.append(("status", "running" if run.status == "queued" else run.status))
    facts.append(("waited", True if run.waited else None))
    for call in found.calls:
        hidden += [call.tool, _text(call.args), _text(call.edited), call.result]
        facts.append(("tool", call.tool))
        if call.state in RAN and call.state != "done":
            facts.append(("failed_tool", call.tool))
    visible = set().union(*map(terms.stored, shown))
    words = [terms.SHOWN + term for term in visible]
    words += [terms.HIDDEN + term for term in set().union(*map(terms.stored, hidden)) - visible]
    words += {terms.facet(name, value) for name, value in facts if value is not None}
    return f" {' '.join(words)} "


def _text(data: Any) -> str:
    """Write the values of a call's arguments, or of a context."""
    values = (data or {}).values()
    return " ".join(v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
