"""SIGTERM cancels a run as Ctrl-C does, and also ends a chat."""

import signal
import threading

stop_asked = threading.Event()


def cancel_on_sigterm() -> None:
    def handle(*_: object) -> None:
        stop_asked.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, handle)
