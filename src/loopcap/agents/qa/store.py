"""Saving runs, and reading back the history of the default branch and one other."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import sqlalchemy as sa

from loopcap.agents.qa.batch import merge
from loopcap.agents.qa.history import History
from loopcap.agents.qa.results import FAULTS, Result, Run
from loopcap.agents.qa.tables import test_files, test_names, test_results, test_runs
from loopcap.store.database import Database

T = TypeVar("T")

_BATCH = 5000


def save(database: Database, parts: list[Run], keep: int | None = None) -> int:
    """Store what is not stored yet, all or nothing. Return the number of runs that changed."""
    with database.write(bulk=True) as connection:
        runs = merge(_new_parts(connection, parts))
        stored = _run_ids(connection, runs)
        now = time.time()
        newest = connection.scalar(sa.select(sa.func.max(test_runs.c.started_at))) or now
        for run in runs:
            if _identity(run) in stored:
                _forget_faults(connection, stored[_identity(run)], run)
            elif not run.time and all(test.endswith(FAULTS) for test in run.results):
                run.time = newest + 0.001  # Reports keep their own clocks, which may not be ours.
        fresh = (run for run in runs if _identity(run) not in stored)
        _insert(connection, test_runs.insert(), (_run_row(run, now) for run in fresh))
        ids = _run_ids(connection, runs)
        files = ({"run_id": ids[_identity(r)], "fingerprint": f} for r in runs for f in r.files)
        _insert(connection, test_files.insert(), files)
        results = ((ids[_identity(r)], *item) for r in runs for item in r.results.items())
        _save_results(connection, results, set(stored.values()))
        if keep:
            _prune(connection, keep)
    return len(runs)


def load(
    database: Database, branch: str = "", default_branch: str = "", *, timed: bool = False
) -> History:
    columns = test_results.c
    with database.read() as connection:
        rows = connection.execute(test_runs.select().order_by(test_runs.c.id)).all()
        runs = [Run(*row[1:]) for row in rows]
        ids = {id(run): row.id for run, row in zip(runs, rows, strict=True)}
        history = History(runs, branch, default_branch)
        places = {ids[id(run)]: place for place, run in enumerate(history.runs)}
        branches = {run.branch for run in history.runs}
        chosen = columns.run_id.in_(
            sa.select(test_runs.c.id).where(test_runs.c.branch.in_(branches))
        )
        # One packed string for each run is read five times as fast as a row for each result.
        code = sa.cast(sa.cast(columns.test_id, sa.BigInteger) * 4 + columns.status, sa.Text)
        packing = sa.select(columns.run_id, sa.func.aggregate_strings(code, ","))
        packed = dict(connection.execute(packing.where(chosen).group_by(columns.run_id)).all())
        names = dict(connection.execute(sa.select(test_names.c.id, test_names.c.name)).all())
        messages = sa.select(columns.run_id, columns.test_id, columns.message)
        for run_id, test_id, text in connection.execute(
            messages.where(chosen, columns.message.is_not(None))
        ):
            history.messages[places[run_id]][names[test_id]] = text
        if timed:
            times = sa.select(columns.run_id, columns.test_id, columns.milliseconds)
            for run_id, test_id, milliseconds in connection.execute(
                times.where(chosen, columns.milliseconds.is_not(None))
            ):
                history.durations[places[run_id]][names[test_id]] = milliseconds
    for run_id, place in places.items():
        codes = map(int, packed.pop(run_id).split(",")) if run_id in packed else ()
        history.add(place, ((names[code >> 2], code & 3) for code in codes))
    return history


def version(database: Database) -> tuple[object, ...]:
    """Something that every import changes."""
    files = sa.select(sa.func.count(), sa.func.max(test_files.c.run_id))
    with database.read() as connection:
        return tuple(connection.execute(files).one())


def _identity(run: Run) -> tuple[str, str, str]:
    return run.key, run.env, run.branch


def _run_row(run: Run, now: float) -> dict[str, object]:
    labels = {"key": run.key, "env": run.env, "commit_id": run.commit, "branch": run.branch}
    return {**labels, "started_at": run.time or now, "named": run.named, "ordered": run.ordered}


def _run_ids(connection: sa.Connection, runs: list[Run]) -> dict[tuple[str, str, str], int]:
    queries = (
        test_runs.select().where(test_runs.c.key.in_(keys))
        for keys in _batches({r.key for r in runs})
    )
    rows = (row for query in queries for row in connection.execute(query))
    return {(row.key, row.env, row.branch): row.id for row in rows}


def _new_parts(connection: sa.Connection, parts: list[Run]) -> list[Run]:
    """Drop the files that were imported before, unless they come under a new run id."""
    known: dict[tuple[str, str], set[str]] = defaultdict(set)
    query = sa.select(test_files.c.fingerprint, test_runs.c.env, test_runs.c.key).join(test_runs)
    for some in _batches({part.files[0] for part in parts}):
        for fingerprint, env, key in connection.execute(
            query.where(test_files.c.fingerprint.in_(some))
        ):
            known[fingerprint, env].add(key)
    new, siblings = [], {}
    for part in parts:
        keys = known[part.files[0], part.env]
        if not keys or (part.named and part.key not in keys):
            new.append(part)
        elif not part.named:
            siblings[part.key] = min(keys)
    for part in new:  # A late shard joins the run of the files beside it.
        part.key = siblings.get(part.key, part.key)
    return new


def _forget_faults(connection: sa.Connection, run_id: int, again: Run) -> None:
    """Drop a stored run's faults if all its tests have come again, as when a job is retried."""
    of_run = test_results.c.run_id == run_id
    named = test_names.join(test_results, test_results.c.test_id == test_names.c.id)
    query = sa.select(test_names.c.name, test_names.c.id).select_from(named).where(of_run)
    is_fault = sa.or_(*(test_names.c.name.endswith(ending) for ending in FAULTS))
    if faults := [row.id for row in connection.execute(query.where(is_fault))]:
        tests = set(connection.scalars(query.where(~is_fault)))
        if tests and tests <= again.results.keys():
            stale = test_results.c.test_id.in_(faults)
            connection.execute(test_results.delete().where(of_run, stale))


def _save_results(
    connection: sa.Connection, results: Iterable[tuple[int, str, Result]], stored_runs: set[int]
) -> None:
    ids: dict[str, int] = {}
    for batch in _batches(results):
        if len(ids) > 40 * _BATCH:
            ids.clear()
        _add_names(connection, list(dict.fromkeys(t for _, t, _ in batch if t not in ids)), ids)
        rows = {(run, ids[test]): result for run, test, result in batch}
        for run in stored_runs.intersection(run for run, _ in rows):
            tests = [test for other, test in rows if other == run]
            again = test_results.delete().where(
                test_results.c.run_id == run, test_results.c.test_id.in_(tests)
            )
            for _, test, status, text, ms in connection.execute(again.returning(test_results)):
                rows[run, test] = rows[run, test].after(Result(status, text or "", ms))
        values = (
            {
                "run_id": run,
                "test_id": test,
                "status": status,
                "message": text or None,
                "milliseconds": ms,
            }
            for (run, test), (status, text, ms) in rows.items()
        )
        _insert(connection, test_results.insert(), values)


def _add_names(connection: sa.Connection, names: list[str], ids: dict[str, int]) -> None:
    def look_up(wanted: list[str]) -> None:
        if wanted:
            query = test_names.select().where(test_names.c.name.in_(wanted))
            ids.update((name, number) for number, name in connection.execute(query))

    look_up(names)
    new = [name for name in names if name not in ids]
    _insert(connection, test_names.insert(), ({"name": name} for name in new))
    look_up(new)


def _prune(connection: sa.Connection, keep: int) -> None:
    runs = test_runs.c
    newest_first = (runs.started_at.desc(), runs.id.desc())
    age = sa.func.row_number().over(partition_by=(runs.env, runs.branch), order_by=newest_first)
    aged = sa.select(runs.id, age.label("age")).subquery()
    old = sa.select(aged.c.id).where(aged.c.age > keep)
    connection.execute(test_runs.delete().where(runs.id.in_(old)))


def _insert(connection: sa.Connection, insert: sa.Insert, rows: Iterable[dict[str, T]]) -> None:
    for batch in _batches(rows):
        connection.execute(insert, batch)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BATCH)), [])
