import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from loopcap.models.providers.table import PROVIDERS
from tests.acceptance.fake_provider import FakeProvider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

FOREIGN = ("GITHUB_", "LANGSMITH_", "LANGCHAIN_", "TEMPORAL_", "PG", "OLLAMA_", "OTEL_")
MODEL_VARIABLES = {name for row in PROVIDERS.values() for name in row.key_envs + row.url_envs}
MODEL_VARIABLES.add("OPENAI_API_VERSION")
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keep every test away from the user's database, keys and CI variables."""
    for name in os.environ:
        if name.endswith("_API_KEY") or name.startswith(FOREIGN) or name in MODEL_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.delenv("LOOPCAP_MODEL", raising=False)
    monkeypatch.setenv("LOOPCAP_THREADS", "1")  # Tests already run on every core.
    monkeypatch.setenv("LOOPCAP_DB", str(tmp_path / "default.db"))


@pytest.fixture
def db(request, tmp_path):
    """The address of an empty database: SQLite, or Postgres under --postgres."""
    if request.config.getoption("postgres"):
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "loopcap.db")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip(f"no public test data in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def provider():
    """A chat-completions server on loopback that misbehaves as its model's name says."""
    with FakeProvider() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
