"""`loopcap worker`."""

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


@with_settings
def worker(
    settings: ModelSettings,
    temporal: Annotated[str, typer.Option(metavar="HOST:PORT", help="Temporal's address.")],
    own: Own = None,
    sample: Sample = False,
    documents: Documents = None,
    chat: Chat = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Runs at once, for each agent.")] = 128,
    grace: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="For steps in flight, after SIGTERM.")
    ] = 25,
) -> None:
    """Do the runs that `serve --temporal` accepts. Give both the same agents and --db."""
    import asyncio
    import signal

    needs_temporal()
    from loopcap.blocking import claim_loop, new_own_loop
    from loopcap.server.roster import Roster
    from loopcap.store.database import Database
    from loopcap.worker.client import connect
    from loopcap.worker.worker import Worker

    async def work() -> None:
        claim_loop()
        loop, client = asyncio.get_running_loop(), await connect(temporal)
        staff = Worker(db, roster, concurrency)
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: loop.call_soon_threadsafe(staff.stop))
        roster.start(db)
        say(f"Working on {', '.join(roster.names)} from {temporal} ({client.namespace})")
        await staff.run(client, grace)

    if settings.spec().budget:
        warn("A run keeps the limits that its server gave it, so set the --max flags there.")
    allow_many_connections()
    log_to_stderr()
    db = Database.open(settings.db)
    roster = Roster(programs(settings, own or [], sample, documents or [], chat or []))
    with asyncio.Runner(loop_factory=new_own_loop) as runner:
        runner.run(work())
