import pytest

from tests.core.shop import Shop


@pytest.fixture
def shop(db):
    return Shop(db)
