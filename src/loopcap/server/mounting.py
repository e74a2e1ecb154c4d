"""Adding the API and the console to someone's own application."""

import os
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from starlette.applications import Starlette

from loopcap.agent import Agent, program_of
from loopcap.errors import UsageError
from loopcap.server.access import Tokens
from loopcap.server.app import create_app
from loopcap.server.gate import SignIn
from loopcap.server.limits import Limits
from loopcap.server.roster import Roster
from loopcap.server.service import Service
from loopcap.store.database import Database


def mount(
    app: Starlette,
    prefix: str,
    agents: Iterable[Agent[Any]],
    *,
    sign_in: SignIn,
    chat: Iterable[Agent[Any]] = (),
    ask_user: Iterable[str] = (),
    origins: Sequence[str] = (),
) -> None:
    """Serve `agents` under `prefix` of a FastAPI app, from its start to its stop.

    `sign_in(request)`, sync or async, gives an `Operator`, an `EndUser`, or None for a stranger.
    End users reach the agents in `chat`, and answer the questions of the tools in `ask_user`.
    Pages on `origins` may call the API and frame the chat. LOOPCAP_TOKEN, if set, works too.
    """
    if not re.fullmatch(r"(/[\w.~-]+)+", prefix := prefix.rstrip("/"), re.ASCII):
        raise UsageError(f"{prefix!r} is not a prefix. Write it as /agents.")
    chat = list(chat)
    agents = list(dict.fromkeys([*agents, *chat]))
    stores = {Database.open(agent._db) for agent in agents}
    if len(stores) != 1:
        raise UsageError("Give mount() at least one agent, and give all of them the same db=.")
    roster = Roster(map(program_of, agents), [program_of(a).name for a in chat], list(ask_user))
    tokens = Tokens(os.environ.get("LOOPCAP_TOKEN", "").strip() or secrets.token_urlsafe(24))
    service = Service(stores.pop(), roster, tokens, Limits())
    app.mount(prefix, create_app(service, origins, sign_in))
    theirs = app.router.lifespan_context

    # A mounted app gets no lifespan. Ours goes inside theirs, so runs end before their pools close.
    @asynccontextmanager
    async def lifespan(host: Any) -> AsyncIterator[Any]:
        async with theirs(host) as state:
            await service.start()
            try:
                yield state
            finally:
                await service.stop()

    app.router.lifespan_context = lifespan
