"""Where loopcap keeps things on this computer."""

import os
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    """The folder of the default database."""
    return platformdirs.user_data_path("loopcap", appauthor=False)


def cache_dir() -> Path:
    """The folder for what can be made again: prepared models, prompt caches, search indexes."""
    chosen = os.environ.get("LOOPCAP_CACHE")
    return Path(chosen) if chosen else platformdirs.user_cache_path("loopcap", appauthor=False)
