"""Programs written against a release keep working, and what it stored opens whole."""

from pathlib import Path

import pytest

from loopcap.store import leases
from loopcap.testing import assert_replays
from tests.conftest import DATA
from tests.released import check

RELEASES = {
    path.parent.name: path.parent
    for folder in (DATA.parent / "released", Path(__file__).parent)
    for path in sorted(folder.glob("*/surface.txt"))
}


@pytest.fixture(params=RELEASES)
def release(request):
    return RELEASES[request.param]


@pytest.fixture
def stored(release, tmp_path):
    return check.restore(release, tmp_path / "released.db")


def test_the_first_release_is_among_those_checked():
    assert RELEASES["4dcb2c9"].parent == Path(__file__).parent


def test_its_threads_go_on_where_they_were(release, stored, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2.0)  # One thread's holder died.
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.2)
    assert list(check.threads_that_break(release, stored)) == []


def test_its_recording_replays(release, stored):
    assert_replays(release / "answered.replay.json", check.agent(stored))


def test_its_database_shows_what_it_showed(release, stored):
    assert list(check.differences(check.recorded_views(release), check.views(stored))) == []


@pytest.mark.slow
def test_no_name_flag_or_route_is_gone(tmp_path):
    today = check.surface(tmp_path)
    gone = {
        name: sorted(set((release / "surface.txt").read_text().splitlines()) - today)
        for name, release in RELEASES.items()
    }
    assert gone == {name: [] for name in RELEASES}
