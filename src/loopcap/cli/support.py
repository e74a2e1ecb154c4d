"""`loopcap support`."""

import shlex
from typing import Annotated, Literal

import typer

from loopcap.cli.options import Backend, Sample
from loopcap.cli.output import warn
from loopcap.cli.settings import Message, Settings, with_settings
from loopcap.errors import UsageError
from loopcap.text import count


@with_settings
def support(
    settings: Settings,
    customer: Annotated[str, typer.Option(metavar="ID", help="Who is writing. Sample: c1.")],
    message: Message = None,
    sample: Sample = False,
    backend: Backend = None,
    return_days: Annotated[int, typer.Option(help="The return window, from delivery.")] = 30,
    returnable: Annotated[
        str, typer.Option(metavar="STATUS,...", help="Which orders can be returned.")
    ] = "delivered",
    cancellable: Annotated[
        str, typer.Option(metavar="STATUS,...", help="Which orders can be cancelled.")
    ] = "pending",
    refund_shipping: Annotated[
        Literal["never", "cancelled", "whole"],
        typer.Option(help="Refund shipping never, on a cancellation, or on a whole return too."),
    ] = "cancelled",
    approve_above: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="A person approves larger refunds.")
    ] = None,
) -> None:
    """Answer a shop's customer: orders, tracking, returns, policies, or a person."""
    from loopcap.agents.support import webhook
    from loopcap.agents.support.agent import support_agent
    from loopcap.agents.support.shop.sql import has_orders
    from loopcap.cli.talk import EXIT, talk
    from loopcap.store.database import Database
    from loopcap.store.records import new_id

    db = Database.open(settings.db)
    if not (sample or backend or has_orders(db)):
        raise UsageError(
            "There are no orders yet. Run `loopcap shop import FILE`, or add --backend or --sample."
        )
    agent = support_agent(
        sample=sample,
        backend=backend,
        return_days=return_days,
        returnable=returnable.lower().replace(",", " ").split(),
        cancellable=cancellable.lower().replace(",", " ").split(),
        refund_shipping=refund_shipping,
        approve_above=approve_above,
        db=settings.db,
    )
    webhook.settings()
    settings.thread = new_id("t_") if settings.thread is None else settings.thread
    try:
        talk(agent, message, settings, context={"customer_id": customer})
    except typer.Exit as ended:
        if ended.exit_code == EXIT["waiting"]:
            warn(f"Or send the customer's yes or no, with --thread {shlex.quote(settings.thread)}.")
        raise
    finally:
        if left := webhook.flush(db):
            warn(f"The webhook has not taken {count(left, 'event')}. See `loopcap shop deliver`.")
