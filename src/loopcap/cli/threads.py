"""`loopcap threads`, `show`, `prune` and `delete`."""

import re
from datetime import datetime
from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db, Thread
from loopcap.cli.output import print_document, print_json, print_table, say
from loopcap.errors import UsageError
from loopcap.text import brief, call_text, count

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def threads(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 50,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List threads, newest first."""
    from loopcap.store.database import Database
    from loopcap.store.threads import recent

    found = recent(Database.open(db), limit)
    if as_json:
        return print_json(found)
    if not found:
        return say("No threads yet.")
    rows = [
        [
            *(row[name] for name in ("thread_id", "agent", "status", "runs")),
            f"{datetime.fromtimestamp(row['updated_at']):%Y-%m-%d %H:%M}",
            brief(row["input"], 60),
        ]
        for row in found
    ]
    return print_table(["THREAD", "AGENT", "STATUS", "RUNS", "UPDATED", "LAST MESSAGE"], rows)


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

    age = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", older_than.strip().lower())
    if not age:
        raise UsageError(f"{older_than!r} is not an age. Use a number and s, m, h, d or w: 30d.")
    deleted = erasure.prune(Database.open(db), float(age[1]) * _SECONDS[age[2]])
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
