"""`loopcap shop`: the data behind the support agent."""

from pathlib import Path
from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db, Sample
from loopcap.cli.output import print_json, print_table, say, warn
from loopcap.errors import UsageError
from loopcap.text import brief, count

app = typer.Typer(help="Import a shop's data, and see what the agent did.", no_args_is_help=True)


@app.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    status: Annotated[
        list[str] | None,
        typer.Option(metavar="THEIRS=OURS", help="Map a status, as in paid=pending. Repeatable."),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2026.")
    ] = None,
    decimal_comma: Annotated[
        bool | None, typer.Option("--decimal-comma/--decimal-point", help="How to read 1,250.")
    ] = None,
    reopen: Annotated[
        bool, typer.Option("--reopen", help="Correct orders that an earlier file wrongly closed.")
    ] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Import orders and tracking events (CSV, XLSX, JSON) and policies (text, DOCX, PDF)."""
    from loopcap.agents.support.shop import importing
    from loopcap.agents.support.shop.exports import Reading
    from loopcap.store.database import Database

    mapped = {theirs: ours for theirs, _, ours in (pair.rpartition("=") for pair in status or [])}
    if "" in mapped:
        raise UsageError("--status takes THEIRS=OURS, as in --status paid=pending.")
    mark = None if decimal_comma is None else "," if decimal_comma else "."
    try:
        batch = importing.read_files(paths, Reading(mapped, day_first, mark))
    except UsageError as error:
        raise UsageError(f"{error} Nothing was imported.") from None
    report = importing.store(Database.open(db), batch, reopen=reopen)
    if as_json:
        print_json(report)
        return
    kinds = [kind for kind in ("orders", "parcels", "policies") if any(report[kind].values())]
    for kind in kinds or ["orders"]:
        say(f"{kind.title()}: {', '.join(f'{n:,} {how}' for how, n in report[kind].items())}.")
    if kept := report["kept_closed"]:
        warn(
            f"Left {count(len(kept), 'order')} alone, because an earlier file showed a return or a "
            f"cancellation: {brief(', '.join(kept), 200)}. If that file was wrong, add --reopen."
        )
    for path in report["skipped"]:
        warn(f"Skipped {path}: it is neither an export nor a policy.")


@app.command()
def actions(
    customer: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this customer's.")
    ] = None,
    sample: Sample = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List the returns and cancellations that customers confirmed."""
    from loopcap.agents.support.shop import ledger, sql, wording
    from loopcap.store.database import Database

    entries = ledger.entries(Database.open(db), sql.SAMPLE if sample else sql.OWN, customer)
    if as_json:
        print_json([{**action.model_dump(), "state": state} for action, state, *_ in entries])
    elif not entries:
        say(
            f"No returns or cancellations.{'' if sample else ' For the sample shop, add --sample.'}"
        )
    else:
        print_table(
            ["ID", "WHEN (UTC)", "KIND", "STATE", "CUSTOMER", "ORDER", "REFUND", "ITEMS"],
            (
                [
                    *(a.id, f"{a.created_at:%Y-%m-%d %H:%M}", a.kind, state, a.customer_id),
                    *(a.order_id, wording.money(a.amount, a.currency), wording.names(a.items)),
                ]
                for a, state, *_ in entries
            ),
        )


@app.command()
def policies(
    remove: Annotated[str | None, typer.Option(metavar="NAME", help="Stop quoting it.")] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List the imported policies, or remove one."""
    from loopcap.agents.support.shop import sql
    from loopcap.store.database import Database

    database = Database.open(db)
    if remove is not None:
        sql.remove_policy(database, remove)
    names = list(sql.policies(database, sql.OWN))
    if as_json:
        print_json(names)
    else:
        for line in names or ["No policies. Add one with `loopcap shop import FILE`."]:
            say(line)


@app.command()
def settle(
    action: Annotated[str, typer.Argument(metavar="ID", help="An unconfirmed action.")],
    done: Annotated[bool, typer.Option("--done/--refused", help="What your system did with it.")],
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Record the result of an action that your own backend never confirmed."""
    from loopcap.agents.support import webhook
    from loopcap.agents.support.shop import ledger
    from loopcap.store.database import Database

    database = Database.open(db)
    state: ledger.State = "done" if done else "refused"
    ledger.settle(database, action, state)
    webhook.flush(database)
    if as_json:
        print_json({"id": action, "state": state})
    else:
        say(f"{action} is {state}.")


@app.command()
def deliver(db: Db = None, as_json: AsJson = False) -> None:
    """Send the webhook events that are still waiting. Exits with 1 if any fails again."""
    from loopcap.agents.support import webhook
    from loopcap.store.database import Database

    if not webhook.settings():
        raise UsageError("No webhook is set. Set LOOPCAP_WEBHOOK_URL and LOOPCAP_WEBHOOK_SECRET.")
    database = Database.open(db)
    delivered = webhook.deliver(database, ahead_of_time=True)
    waiting = webhook.undelivered(database)
    if as_json:
        print_json({"delivered": delivered, "waiting": waiting})
    else:
        say(f"Delivered {count(delivered, 'event')}; {len(waiting):,} waiting.")
        for event in waiting:
            warn(f"{event['id']} {event['type']}, attempt {event['attempts']}: {event['error']}")
    raise typer.Exit(1 if waiting else 0)
