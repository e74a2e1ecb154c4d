"""`loopcap shop`: the data behind the support agent."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopcap.cli.options import AsJson, Backend, Db, Sample
from loopcap.cli.output import print_json, print_table, say, warn
from loopcap.errors import UsageError
from loopcap.text import brief, count

if TYPE_CHECKING:
    from loopcap.agents.support.shop.exports.sources import Report
    from loopcap.agents.support.shop.importing import Batch

Held = Annotated[str, typer.Argument(metavar="ID", help="A held action.")]

app = typer.Typer(help="Import a shop's data, and see what the agent did.", no_args_is_help=True)


@app.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    status: Annotated[
        list[str] | None,
        typer.Option(metavar="THEIRS=OURS", help="Map a status, as in paid=pending. Repeatable."),
    ] = None,
    mapping: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read columns as this TOML file says.")
    ] = None,
    save_mapping: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write a mapping for you to check.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing, and describe a few orders.")
    ] = False,
    currency: Annotated[str, typer.Option(metavar="CODE", help="For orders that name none.")] = "",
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
    """Import orders and tracking events (CSV, XLSX, JSON) and policies (text, DOCX, PDF).

    An order needs `order_id`, `customer_id`, `status`, `placed_at`, `item`, and a unit's `price` or
    the discounted `line_total`. Optional are `quantity`, `returned_quantity`, `line_discount`,
    `line_tax`, `order_discount`, `order_subtotal` (after all discounts), `order_shipping`,
    `shipping_tax`, `order_tax`, `order_fees`, `order_total`, `payment_status`, `order_refunded`,
    `shipping_refunded`, `shipped_at`, `delivered_at`, `cancelled_at`, `carrier`, `tracking_id` and
    `currency`.
    """
    from loopcap.agents.support.shop import importing
    from loopcap.agents.support.shop.exports.mapping import Reading, load
    from loopcap.store.database import Database

    if save_mapping:
        _save_mapping(paths, save_mapping, as_json)
        return
    columns, statuses = load(mapping) if mapping else ({}, {})
    mapped = {theirs: ours for theirs, _, ours in (pair.rpartition("=") for pair in status or [])}
    if "" in mapped:
        raise UsageError("--status takes THEIRS=OURS, as in --status paid=pending.")
    mark = None if decimal_comma is None else "," if decimal_comma else "."
    reading = Reading(statuses | mapped, day_first, mark, columns, currency.strip().upper())
    try:
        batch = importing.read_files(paths, reading)
    except UsageError as error:
        raise UsageError(f"{error} Nothing was imported.") from None
    if not as_json:
        for sheet in batch.reports:
            _show_columns(sheet)
        for path in batch.skipped:
            warn(f"Skipped {path}: it is neither an export nor a policy.")
    if dry_run:
        _preview(batch, as_json)
        return
    report = importing.store(Database.open(db), batch, reopen=reopen)
    if as_json:
        print_json(report | {"files": batch.reports})
        return
    kinds = [kind for kind in ("orders", "parcels", "policies") if any(report[kind].values())]
    for kind in kinds or ["orders"]:
        say(f"{kind.title()}: {', '.join(f'{n:,} {how}' for how, n in report[kind].items())}.")
    if kept := report["kept_closed"]:
        warn(
            f"Left {count(len(kept), 'order')} alone, because an earlier file showed a refund, a "
            f"cancellation or a shipment: {brief(', '.join(kept), 200)}. "
            "If that file was wrong, add --reopen."
        )


def _preview(batch: "Batch", as_json: bool) -> None:
    from loopcap.agents.support.shop import preview

    examples = preview.describe(batch.orders.values())
    sizes = {"orders": len(batch.orders), "parcels": len(batch.events)}
    sizes["policies"] = len(batch.policies)
    if as_json:
        print_json({"found": sizes, "files": batch.reports, "examples": examples})
        return
    for line in "".join(f"\n{example}\n" for example in examples).split("\n"):
        say(line)
    summary = ", ".join(f"{kind}: {size:,}" for kind, size in sizes.items())
    say(f"Nothing was imported. The files hold {summary}.")


def _show_columns(sheet: "Report") -> None:
    used = ", ".join(f"{heading} as {name}" for name, heading in sheet.used.items())
    say(f"{sheet.file}: {sheet.source}")
    say(f"  Used: {brief(used, 4000) or 'nothing'}")
    say(f"  Ignored: {brief(', '.join(sheet.ignored), 4000) or 'nothing'}")
    for note in sheet.notes:
        say(f"  {note}")


def _save_mapping(paths: list[Path], target: Path, as_json: bool) -> None:
    from loopcap.agents.support.shop.exports.sources import propose_mapping

    if len(paths) != 1:
        raise UsageError("--save-mapping takes one export.")
    proposal = propose_mapping(paths[0])
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(proposal)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Name a new file.") from None
    if as_json:
        print_json({"mapping": target})
    else:
        for line in proposal.split("\n"):
            say(line)
        say(f"Nothing was imported. Check {target}, then add --mapping {target}.")


@app.command()
def actions(
    customer: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this customer's.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Only from this day (UTC) on.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them as CSV, a row for each item.")
    ] = None,
    sample: Sample = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """List the returns and cancellations that customers confirmed."""
    from loopcap.agents.support.shop import ledger, spreadsheet, sql, wording
    from loopcap.store.database import Database

    entries = ledger.entries(Database.open(db), sql.SAMPLE if sample else sql.OWN, customer)
    entries = [e for e in entries if not since or e.action.created_at.date() >= since.date()]
    if csv:
        try:
            # The byte order mark is how Excel knows UTF-8.
            with csv.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
                spreadsheet.write_actions(file, entries)
        except OSError as error:
            raise UsageError(f"Cannot write {csv}: {error.strerror}.") from None
    if as_json:
        print_json([{**action.model_dump(), "state": state} for action, state, *_ in entries])
    elif csv:
        say(f"Wrote {count(len(entries), 'action')} to {csv}.")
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
def approve(
    action: Held,
    backend: Backend = None,
    sample: Sample = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Carry out a return or a cancellation whose refund is above your limit."""
    from loopcap.agents.support import phrases, webhook
    from loopcap.agents.support.agent import load_backend
    from loopcap.agents.support.shop import sql
    from loopcap.agents.support.shop.desk import Desk
    from loopcap.agents.support.shop.refusals import Refusal
    from loopcap.agents.support.shop.rules import Rules
    from loopcap.store.database import Database

    database = Database.open(db)
    shop = sql.SAMPLE if sample else sql.OWN
    orders = load_backend(backend, database) if backend else sql.SqlBackend(database, shop)
    try:
        receipt = phrases.receipt(Desk(database, orders, Rules(), shop).approve(action))
    except Refusal as refusal:
        raise UsageError(f"{action} was not carried out ({refusal.code}): {refusal}") from None
    webhook.flush(database)
    if as_json:
        print_json({"id": action, "state": "done", "receipt": receipt})
    else:
        say(f"{action} is done. For the customer: {receipt}")


@app.command()
def reject(action: Held, db: Db = None, as_json: AsJson = False) -> None:
    """Turn down a return or a cancellation whose refund is above your limit."""
    from loopcap.agents.support.shop import ledger
    from loopcap.store.database import Database

    ledger.release(Database.open(db), action, "refused")
    if as_json:
        print_json({"id": action, "state": "refused"})
    else:
        say(f"{action} is refused.")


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
