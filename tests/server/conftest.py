import logging
import threading

import pytest

from tests.server import agents
from tests.server.harness import serving


@pytest.fixture
def clerk():
    made = agents.Clerk()
    yield made
    made.release.set()


@pytest.fixture
def go_on():
    return threading.Event()


@pytest.fixture
def api(db, clerk, go_on):
    """The operator's client of a server with the agents clerk, writer and support."""
    with serving(db, [clerk.program(), agents.writer(go_on), agents.support(db)]) as client:
        yield client
        clerk.release.set()
        go_on.set()


@pytest.fixture(autouse=True)
def no_crash_in_a_route(caplog):
    """A fault in a stream comes after its status, so only the log shows it."""
    yield
    records = caplog.get_records("call")
    crashes = [r for r in records if r.levelno >= logging.ERROR and r.name.startswith("uvicorn")]
    assert not crashes
