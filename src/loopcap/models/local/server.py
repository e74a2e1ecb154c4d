"""Starting llama.cpp's server in a child process, and talking to it."""

import atexit
import contextlib
import http.client
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from loopcap.errors import ModelError, PromptTooLongError
from loopcap.models.local import cores
from loopcap.text import brief

_LARGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # They make loading faster.


class Server:
    def __init__(self, weights: Path, window: int, states: Path) -> None:
        self._weights = weights
        self._key = secrets.token_urlsafe()
        self._threads = cores.thread_count()
        self._spins_long = "GOMP_SPINCOUNT" not in os.environ and cores.are_free(self._threads)
        spin = cores.LONG_SPIN if self._spins_long else cores.SHORT_SPIN
        settings = {
            "weights": str(weights),
            "window": cores.setting("LOOPCAP_CONTEXT", window, range(256, 2**20 + 1)),
            "threads": self._threads,
            "states": f"{states}{os.sep}" if states.is_dir() else "",
            "key": self._key,
        }
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the child
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("serve.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**_LARGE_PAGES, "GOMP_SPINCOUNT": spin, **os.environ},
            process_group=0,  # In a session of its own, Linux would ignore its parent's `nice`.
        )
        atexit.register(self.close)
        assert self._child.stdin and self._child.stdout
        with contextlib.suppress(OSError):  # A child that is gone gives no address below.
            self._child.stdin.write(json.dumps(settings).encode() + b"\n")
            self._child.stdin.flush()
        self._address = self._child.stdout.readline().decode().strip().removeprefix("http://")
        if not self._address:
            raise self._failure("cannot load", "Check that it is a whole GGUF chat model")

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def is_crowded(self) -> bool:
        """Whether it was tuned for free cores, and has lost them. A new child would be faster."""
        return self._spins_long and self._threads > 1 and not cores.are_free(self._threads)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._child.kill()
        self._child.wait()
        for file in (self._child.stdin, self._child.stdout, self._log):
            with contextlib.suppress(OSError):
                file.close()  # type: ignore[union-attr]

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        with self._request(path, body) as response:
            return json.loads(response.read())

    def stream(self, path: str, body: dict[str, Any]) -> Generator[dict[str, Any]]:
        """Yield the events of a generation. Closing the generator stops it."""
        with self._request(path, body | {"stream": True, "return_progress": True}) as response:
            for line in response:
                if line.startswith(b"data: {"):
                    event = json.loads(line[6:].decode(errors="replace"))
                    if "error" in event:
                        raise _refusal(event["error"])
                    yield event

    @contextlib.contextmanager
    def _request(
        self, path: str, body: dict[str, Any] | None
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            with contextlib.closing(http.client.HTTPConnection(self._address)) as connection:
                if body is None:
                    connection.request("GET", path, headers=headers)
                else:
                    connection.request("POST", path, data, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise _refusal(json.loads(response.read())["error"])
                    yield response
        except (OSError, http.client.HTTPException) as error:
            raise self._failure("stopped while running", "Try again") from error

    def _failure(self, what: str, cure: str) -> ModelError:
        said = ""
        with contextlib.suppress(ValueError):  # The log is closed at exit.
            self._log.seek(0)
            said = brief(self._log.read(4096).decode(errors="replace"), 300)
        self.close()
        return ModelError(
            f"llama.cpp {what} {self._weights}. {cure}, and see that enough memory is free. {said}"
        )


def _refusal(error: dict[str, Any]) -> ModelError:
    too_long = error.get("type") == "exceed_context_size_error"
    kind = PromptTooLongError if too_long else ModelError
    return kind(f"llama.cpp refused the call: {brief(str(error.get('message')), 300)}")
