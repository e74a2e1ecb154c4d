"""`loopcap serve`."""

import os
from typing import Annotated

import typer

from loopcap.cli.hosting import (
    Chat,
    Documents,
    Own,
    allow_many_connections,
    needs_temporal,
    programs,
)
from loopcap.cli.options import Sample
from loopcap.cli.output import log_to_stderr, say, warn
from loopcap.cli.settings import ModelSettings, with_settings

_SHORTEST_GOOD_TOKEN = 16


@with_settings
def serve(
    settings: ModelSettings,
    own: Own = None,
    sample: Sample = False,
    documents: Documents = None,
    chat: Chat = None,
    ask_user: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="End users answer this tool's questions. Repeatable."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site that may call the API. Repeatable."),
    ] = None,
    max_runs: Annotated[int, typer.Option(min=1, help="Runs queued or running at once.")] = 256,
    max_rate: Annotated[int, typer.Option(min=1, help="The operator's requests a second.")] = 200,
    temporal: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Hand runs to `loopcap worker`.")
    ] = None,
) -> None:
    """Serve the agents over HTTP, with a console. The token is LOOPCAP_TOKEN, or a new one."""
    import secrets
    from contextlib import suppress
    from dataclasses import replace

    from loopcap.server import process
    from loopcap.server.access import Tokens
    from loopcap.server.limits import Limits
    from loopcap.server.roster import Roster
    from loopcap.server.service import Service
    from loopcap.store.database import Database

    given = os.environ.get("LOOPCAP_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    if len(token) < _SHORTEST_GOOD_TOKEN:
        warn("LOOPCAP_TOKEN is short enough to guess. Use `openssl rand -hex 24` to make one.")
    limits = Limits(replace(Limits.operator, runs=max_runs, requests_per_second=max_rate))

    allow_many_connections()
    with process.listen(host, port) as listening:
        db = Database.open(settings.db)
        served = programs(settings, own or [], sample, documents or [], chat or [])
        roster = Roster(served, chat or [], ask_user or [])
        dispatcher = None
        if temporal is not None:
            needs_temporal()
            from loopcap.worker.dispatcher import TemporalDispatcher

            dispatcher = TemporalDispatcher(db, temporal)
        service = Service(db, roster, Tokens(token), limits, dispatcher)

        if not (own or sample or documents):
            warn(
                "These agents use what is imported into the database. --sample shows them at work."
            )

        def ready() -> None:
            url = process.address(listening)
            say(f"Serving {', '.join(roster.names)} at {url}")
            if not given:
                say(f"Token:   {token} (set LOOPCAP_TOKEN to keep one across restarts)")
            say(f"Console: {url}/" + ("" if given else f"#token={token}"))

        log_to_stderr()
        with suppress(KeyboardInterrupt):  # Raised again after a clean stop.
            process.Server(service, allow_origin or [], ready).run([listening])
