import pytest

from loopcap.store import leases
from tests.scale.conftest import anyio_backend, either_db

__all__ = ["anyio_backend", "either_db"]


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.6)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(leases, "WATCH_SECONDS", 0.02)
