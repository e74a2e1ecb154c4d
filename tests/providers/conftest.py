from contextlib import ExitStack

import pytest

from tests.core.canned import Canned


@pytest.fixture
def server():
    with Canned() as canned:
        yield canned
        canned.shutdown()


@pytest.fixture
def stand_in(monkeypatch):
    """Starts a stand-in, and points the variables of its provider's own client at it."""

    def start(kind, mind):
        started = stack.enter_context(kind(mind))
        for name, value in started.environment.items():
            monkeypatch.setenv(name, value)
        return started

    with ExitStack() as stack:
        yield start
