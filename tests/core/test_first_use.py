"""Threads that all make a process's first call."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from loopcap import blocking


def test_threads_that_begin_at_once_share_one_loop(monkeypatch):
    make, together = asyncio.new_event_loop, threading.Barrier(4)
    monkeypatch.setattr(asyncio, "new_event_loop", lambda: time.sleep(0.05) or make())

    def first_use(_):
        together.wait()
        return blocking._loop("first use", os.getpid())

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(first_use, range(4)))) == 1
