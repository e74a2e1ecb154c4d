"""Where the search index of a set of files is kept."""

import hashlib
from pathlib import Path

from loopcap.paths import cache_dir


def index_path(sources: object, version: int) -> Path:
    key = hashlib.sha256(ascii(sources).encode()).hexdigest()[:24]
    return cache_dir() / "indexes" / f"{key}-{version}.db"
