import pytest


@pytest.fixture(autouse=True)
def own_indexes(tmp_path_factory, monkeypatch):
    """Keep indexes out of the user's cache, while the downloaded models stay shared."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("loopcap.files.indexes.cache_dir", lambda: folder)
    return folder
