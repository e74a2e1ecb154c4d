import pytest

from loopcap.store.database import Database
from loopcap.testing import recording
from tests.core.shop import Shop


@pytest.fixture
def shop(db):
    return Shop(db)


@pytest.fixture
def exported(db, tmp_path):
    """Exports the thread "t", and returns its file."""

    def export():
        recording.save(recording.export(Database.open(db), "t"), tmp_path / "t.json")
        return tmp_path / "t.json"

    return export
