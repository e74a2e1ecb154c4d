import pytest

from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sample import SampleBackend
from loopcap.store.database import Database


@pytest.fixture(autouse=True)
def no_webhook(monkeypatch):
    monkeypatch.delenv("LOOPCAP_WEBHOOK_URL", raising=False)


@pytest.fixture
def database(db):
    return Database.open(db)


@pytest.fixture
def desk(database):
    """The sample shop's desk."""
    return Desk(database, SampleBackend(database), Rules(), "sample")
