"""Prompt prefixes that the model has read, kept on disk between commands."""

import contextlib
import hashlib
import secrets
import time
import zlib
from importlib.metadata import version
from pathlib import Path

from loopcap.errors import ModelError
from loopcap.models.local.server import Server
from loopcap.paths import cache_dir

MAX_BYTES = 2**30
_ABANDONED_SECONDS = 3600


class States:
    """Files are named KEY.CHECKSUM.state. Any fault in one is a miss, never an error."""

    def __init__(self, weights: Path) -> None:
        self.folder = cache_dir().resolve() / "prompts"
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = weights.stat()
        self._owner = (str(weights), file.st_size, file.st_mtime_ns, version("xllamacpp"))

    def restore(self, server: Server, slot: int, prefix: str) -> bool:
        with contextlib.suppress(OSError, ModelError):
            for path in self.folder.glob(f"{self._key(prefix)}.*.state"):
                if path.name == self._name(prefix, path):
                    server.ask(f"/slots/{slot}?action=restore", {"filename": path.name})
                    path.touch()
                    return True
                path.unlink()
        return False

    def save(self, server: Server, slot: int, prefix: str) -> None:
        partial = self.folder / f"{secrets.token_hex(8)}.partial"
        with contextlib.suppress(OSError, ModelError):
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                server.ask(f"/slots/{slot}?action=save", {"filename": partial.name})
                partial.replace(self.folder / self._name(prefix, partial))
            finally:
                partial.unlink(missing_ok=True)
            self._trim()

    def _trim(self) -> None:
        """Drop the least recently used states, and what a killed process left half written."""
        files = sorted(
            ((path.stat(), path) for path in self.folder.iterdir()),
            key=lambda file: -file[0].st_mtime,
        )
        total = 0
        for stat, path in files:
            if path.suffix == ".state":
                total += stat.st_size
                if total > MAX_BYTES:
                    path.unlink()
                    total -= stat.st_size
            elif path.suffix == ".partial" and stat.st_mtime < time.time() - _ABANDONED_SECONDS:
                path.unlink()

    def _key(self, prefix: str) -> str:
        return hashlib.sha256(ascii((self._owner, prefix)).encode()).hexdigest()[:32]

    def _name(self, prefix: str, path: Path) -> str:
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
        return f"{self._key(prefix)}.{checksum:08x}.state"
