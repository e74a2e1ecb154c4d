import pytest

from tests.core.canned import Canned


@pytest.fixture
def server():
    with Canned() as canned:
        yield canned
        canned.shutdown()
