import os
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from loopcap.runtime import runner
from loopcap.runtime.quarantine import PLACES, Quarantine, QuarantinedError
from loopcap.store import inbox
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import runs
from tests.scale.killer import SOURCE
from tests.server.harness import eventually


def abandon(store, thread_id, takeovers):
    """Store a run whose process died after that many takeovers."""
    inbox.submit(store, inbox.Message(thread_id, thread_id), Spec(name="agent", source=SOURCE))
    with store.write() as connection:
        died = runs.update().values(status="running", takeovers=takeovers)
        connection.execute(died.filter_by(thread_id=thread_id))


@pytest.mark.anyio
async def test_the_more_deaths_the_less_company(db):
    store = Database.open(db)
    quarantine = Quarantine(store)
    for takeovers in range(3):
        abandon(store, str(takeovers), takeovers)

    async def admitted(*thread_ids):
        async with AsyncExitStack() as inside:
            try:
                for thread_id in thread_ids:
                    await inside.enter_async_context(quarantine.admit(thread_id))
            except QuarantinedError:
                return False
        return True

    assert await admitted(*"1" * PLACES, "0")
    assert await admitted("2", "0", "0")
    assert not any([await admitted(*ids) for ids in ("1" * (PLACES + 1), "12", "21", "22")])


@pytest.mark.slow
@pytest.mark.parametrize("host", ["serve", "worker"])
def test_only_the_run_that_kills_its_process_fails(host, db, request):
    store, names = Database.open(db), ("first", "die", "last")
    for thread_id in names:  # Each may be tried once more.
        abandon(store, thread_id, 4)
    flags = ["--port", "0"]
    if host == "worker":
        flags = ["--temporal", request.getfixturevalue("temporal").address]
    command = [sys.executable, "-m", "loopcap", host, *flags, "--db", db, SOURCE]
    started = []

    def ended():
        if not started or started[-1].poll() is not None:
            assert len(started) < 4
            started.append(subprocess.Popen(command, env={**os.environ, "LOOPCAP_TOKEN": "t" * 40}))
        outcomes = [runner.outcome(store, thread_id) for thread_id in names]
        return all(o.status != "running" for o in outcomes) and outcomes

    try:
        found = [(outcome.status, outcome.reason) for outcome in eventually(ended, 120)]
    finally:
        started[-1].kill()
        started[-1].wait()
    assert found == [("answered", None), ("failed", "crashes"), ("answered", None)]
