import textwrap

import pytest

from tests.evals.desk import Desk


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def written(tmp_path):
    """Writes a file, and returns its path."""

    def write(text, name="cases.yaml"):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return tmp_path / name

    return write
