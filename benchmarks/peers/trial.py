"""One case's thread. Each message and each decision gets a process of its own, by a fork."""

import asyncio
import json
import os
import signal
import time
import urllib.request
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import ModuleType

from benchmarks.peers.job import End, Job

GRACE_SECONDS = 10
Work = Callable[[Job], Awaitable[End]]


class Trial:
    def __init__(self, library: ModuleType, url: str, folder: Path) -> None:
        self.library, self.job, self.label = library, Job(url, folder), uuid.uuid4().hex
        (folder / "ledger").touch()

    def send(self, behaviour: str, message: str = "Help me.", **settings: float) -> End:
        return self.at_once(self.sending(behaviour, message, **settings))[0]

    def resume(self, verdict: str | None = None, call_id: str = "") -> End:
        return self.at_once(self.resuming(verdict, call_id))[0]

    def sending(self, behaviour: str, message: str, **settings: float) -> Work:
        model, messages = f"{behaviour}@{self.label}", self.job.messages + 1
        self.job = replace(self.job, model=model, messages=messages, **settings)
        return partial(self.library.send, message=message)

    def resuming(self, verdict: str | None, call_id: str) -> Work:
        return partial(self.library.resume, verdict=verdict, call_id=call_id)

    def at_once(self, *works: Work) -> list[End]:
        files = [self.job.folder / uuid.uuid4().hex for _ in works]
        children = [self._fork(work, file) for work, file in zip(works, files, strict=True)]
        ends = []
        for child, file in zip(children, files, strict=True):
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            lost = End("hung" if code == -signal.SIGALRM else "died")
            ends.append(End(**json.loads(file.read_text())) if file.exists() else lost)
        return ends

    def _fork(self, work: Work, file: Path) -> int:
        if child := os.fork():
            return child
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            signal.alarm(int(self.job.seconds) + GRACE_SECONDS)
            end = asyncio.new_event_loop().run_until_complete(self._timed(work))
            file.write_text(json.dumps(asdict(end)))
        finally:
            os._exit(0)

    async def _timed(self, work: Work) -> End:
        started = time.monotonic()
        try:
            end = await work(self.job)
        except Exception as error:  # An exception is how most libraries say that they stopped.
            end = End("stopped", f"{type(error).__name__}: {error}")
        return replace(end, seconds=time.monotonic() - started)

    def count(self, what: str) -> int:
        """A sum over this trial's requests, from the fake provider."""
        with urllib.request.urlopen(self.job.url.replace("/v1", "/stats")) as response:
            stats = json.load(response)
        return sum(counts[what] for name, counts in stats.items() if name.endswith(self.label))
