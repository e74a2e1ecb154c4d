"""`loopcap serve`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopcap.cli.docs import open_documents
from loopcap.cli.options import Sample
from loopcap.cli.output import say, warn
from loopcap.cli.settings import ModelSettings, with_settings
from loopcap.errors import UsageError

if TYPE_CHECKING:
    from loopcap.program import Program

_SHORTEST_GOOD_TOKEN = 16


@with_settings
def serve(
    settings: ModelSettings,
    own: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE.py:NAME]...", help="Agents of your own.")
    ] = None,
    sample: Sample = False,
    documents: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="PATH", help="Documents for docs and plan. Repeatable."),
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
    import logging
    import secrets
    from contextlib import suppress
    from dataclasses import replace

    try:
        from loopcap.server import process
    except ModuleNotFoundError as error:
        raise UsageError("The server needs loopcap's `server` extra. Install it.") from error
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

    with process.listen(host, port) as listening:
        db = Database.open(settings.db)
        roster = Roster(programs(settings, own or [], sample, documents or []))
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

        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        with suppress(KeyboardInterrupt):  # Raised again after a clean stop.
            process.Server(service, allow_origin or [], ready).run([listening])


def needs_temporal() -> None:
    if not find_spec("temporalio"):
        raise UsageError("--temporal needs loopcap's `temporal` extra. Install it.")


def programs(
    settings: ModelSettings, own: list[str], sample: bool, documents: list[Path]
) -> "list[Program]":
    """The user's agents, then the ready ones that have data and whose names are still free."""
    from contextlib import redirect_stdout

    from loopcap import user_code
    from loopcap.agents.support.agent import SupportProgram

    if settings.db:  # A support agent in the user's file must find the server's tickets.
        os.environ["LOOPCAP_DB"] = settings.db
    ready: dict[str, dict[str, Any]] = {"support": {"sample": sample}, "qa": {"sample": sample}}
    if documents or sample:
        ready["docs"] = ready["plan"] = {"paths": open_documents(documents, sample).paths}
    with redirect_stdout(sys.stderr):
        built = [_built(settings, user_code.absolute(source), {}) for source in own]
    taken = {program.name for program in built}
    if any(isinstance(program, SupportProgram) for program in built):
        taken.add("support")  # Or a customer could choose it, and its rules, over the shop's own.
    return built + [_built(settings, name, ready[name]) for name in ready if name not in taken]


def _built(settings: ModelSettings, source: str, options: dict[str, Any]) -> "Program":
    from loopcap import catalog
    from loopcap.agent import program_of
    from loopcap.agents.support.agent import SupportProgram

    spec = settings.spec(source).model_copy(update={"options": options})
    agent = catalog.load_agent(spec, settings.db)
    if isinstance(program_of(agent), SupportProgram):
        spec.mcp = None  # The operator's tools are not for customers.
    return catalog.configure(agent, spec)
