"""`loopcap threads`, `show`, `prune` and `delete`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, get_args

import typer

from loopcap.cli.options import AsJson, Db, Thread
from loopcap.cli.output import print_document, print_json, print_table, say, warn
from loopcap.errors import UsageError
from loopcap.text import brief, call_text, count

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def threads(
    words: Annotated[
        list[str] | None, typer.Argument(help="Words that one run of the thread must all have.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Of this agent.")] = None,
    owner: Annotated[str | None, typer.Option(metavar="ID", help="Of this owner.")] = None,
    status: Annotated[
        str | None, typer.Option(metavar="NAME", help="With such a run: failed, waiting...")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="CODE", help="With a run that stopped for this reason.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="With a call to it.")] = None,
    failed_tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="With a call to it that failed.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="A date, or 7d.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Before this moment.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 50,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List or search threads, newest first.

    A search ignores case and accents. A word is found by its first three or more letters, and a
    number only whole. The index holds the first 20,000 characters of each message, answer and
    reply, and calls with the start of their results.
    """
    from loopcap.outcome import Status
    from loopcap.store import listing
    from loopcap.store.database import Database
    from loopcap.store.search import finding

    if status not in (None, *get_args(Status)):
        raise UsageError(f"--status is one of {', '.join(get_args(Status))}, not {status!r}.")
    span = {"since": _moment(since), "until": _moment(until)}
    wanted = finding.Wanted(" ".join(words or ()), status, reason, tool, failed_tool, False, **span)
    store, scope = Database.open(db), listing.Scope(owner, [agent] if agent else None)
    matches = finding.find(store, wanted, scope, limit + 1) if wanted else {}
    with store.read() as connection:
        ids = list(matches) if wanted else listing.latest(connection, scope, limit + 1, None)
        found = [dict(row._mapping) for row in listing.summaries(connection, ids[:limit])]
    for row in found if wanted else ():
        row["match"] = matches[row["thread_id"]]._asdict()
    if as_json:
        print_json(found)
    elif found:
        headings = ["THREAD", "AGENT", "STATUS", "RUNS", "UPDATED", "OWNER"]
        print_table([*headings, "MATCH" if wanted else "FIRST MESSAGE"], map(_cells, found))
    else:
        say("No thread matches." if wanted or agent or owner else "No threads yet.")
    if len(ids) > limit:
        warn("There are more. Raise --limit, or narrow the search.")


def _cells(row: dict[str, Any]) -> list[object]:
    earlier = f" (earlier {row['trouble']})" if row["trouble"] not in (None, row["status"]) else ""
    return [
        *(row["thread_id"], row["agent"], row["status"] + earlier, row["runs"]),
        f"{datetime.fromtimestamp(row['updated_at']):%Y-%m-%d %H:%M}",
        row["owner"] or "-",
        brief(row["match"]["text"], 100) if "match" in row else brief(row["title"], 60),
    ]


def _seconds(age: str) -> float | None:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip().lower())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def _moment(given: str | None) -> datetime | None:
    if given is None:
        return None
    try:
        if (age := _seconds(given)) is not None:
            return datetime.now(UTC) - timedelta(seconds=age)
        return datetime.fromisoformat(given)
    except (ValueError, OverflowError):
        raise UsageError(f"{given!r} is not a moment. Use 2026-03-01, or an age: 7d.") from None


def show(thread: Thread, db: Db = None, as_json: AsJson = False) -> None:
    """Print a thread's runs, with their traces."""
    from loopcap.cli.trace import format_line, lines_of, summary
    from loopcap.store import threads as store
    from loopcap.store.database import Database

    with Database.open(db).read() as connection:
        outcomes = store.outcomes(connection, store.all_runs(connection, thread))
        if as_json:
            return print_json({"thread_id": thread, "runs": outcomes})
        for outcome in outcomes:
            events = [event for _, event in store.events_after(connection, outcome.run_id)]
            models = dict.fromkeys(event.model for event in events if event.type == "model_called")
            lines = [("User", outcome.input), *(("Model", model) for model in models)]
            lines += [line for event in events for line in lines_of(event)]
            for made in outcome.decisions:
                who = f"{made.by or 'someone'}, {made.at:%Y-%m-%d %H:%M} UTC"
                more = call_text(made.tool, made.edit) if made.edit else made.tool
                said = "" if made.said in (None, "") else f": {made.said}"
                lines.append(("Decision", f"{made.verdict} {more} ({who}){said}"))
            lines.append(("Answer", outcome.answer))
            lines += [("Unverified", claim) for claim in outcome.unverified]
            for call in outcome.pending:
                lines.append(
                    ("Pending", f"{call.id} ({call.kind}) {call_text(call.tool, call.args)}")
                )
            lines.append(("Run", summary(outcome)))
            print_document("".join(f"{format_line(*line)}\n" for line in lines))
    return None


def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 30d, 12h or 90m.")],
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Delete quiet threads. Those that wait for a person stay."""
    from loopcap.store import erasure
    from loopcap.store.database import Database

    if (age := _seconds(older_than)) is None:
        raise UsageError(f"{older_than!r} is not an age. Use a number and s, m, h, d or w: 30d.")
    deleted = erasure.prune(Database.open(db), age)
    if as_json:
        print_json({"deleted": deleted})
    else:
        say(f"Deleted {count(deleted, 'thread')}.")


def delete(
    thread: Annotated[str | None, typer.Argument(help="The thread's id.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase all that is stored of this owner.")
    ] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Erase a thread, or an owner. What is running is stopped first."""
    from loopcap.blocking import blocking
    from loopcap.runtime import runner
    from loopcap.store import threads as store
    from loopcap.store.database import Database

    if bool(thread) == bool(owner):
        raise UsageError("Give a thread's id or --owner, and only one of them.")
    deleted = blocking(runner.delete(Database.open(db), thread, owner))
    if thread and not deleted:
        raise store.missing(thread)
    print_json({"deleted": deleted}) if as_json else say(f"Deleted {count(deleted, 'thread')}.")
