"""Time to start, beside importing LangChain's agent: `python -m benchmarks.startup`.

The commands take turns; a figure is the median of the rounds. Needs Linux or macOS.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.peers import environment, peer_python

LOOPCAP = [sys.executable, "-m", "loopcap"]
IMPORTS = "from langchain.agents import create_agent; from langchain_openai import ChatOpenAI"
AGENT = '''
from loopcap import Agent, tool

@tool(read_only=True)
def get_order(order_id: str) -> str:
    """Return an order's status."""
    return "shipped"

agent = Agent([get_order])
'''
Seconds = tuple[float, float]  # On the clock, and of CPU.


def spawn(command: list[str]) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, env=environment(), stdin=quiet, stdout=quiet, stderr=quiet)


def reap(process: subprocess.Popen[bytes]) -> tuple[int, float]:
    _, status, used = os.wait4(process.pid, 0)
    return status, used.ru_utime + used.ru_stime


def to_exit(command: list[str]) -> Seconds:
    started = time.perf_counter()
    with spawn(command) as process:
        status, cpu = reap(process)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, cpu


def to_first_request(folder: Path, db: Callable[[], Path]) -> Seconds:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        command = [*LOOPCAP, "run", f"{folder}/orders.py:agent", "Hello", "--db", str(db())]
        started = time.perf_counter()
        with spawn([*command, "--model", "openai:any", "--base-url", url]) as process:
            try:
                with server.accept()[0] as connection:
                    connection.recv(1)
                    seconds = time.perf_counter() - started
            finally:
                process.kill()
            return seconds, reap(process)[1]


def imports() -> Seconds:
    # Leaves at once, since tearing the interpreter down is not part of starting.
    return to_exit([peer_python(), "-c", f"{IMPORTS}; import os; os._exit(0)"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="measure only loopcap")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "orders.py").write_text(AGENT)
        run = partial(to_first_request, folder)
        rows: dict[str, Callable[[], Seconds]] = {
            "`loopcap --help`": partial(to_exit, [*LOOPCAP, "--help"]),
            "`loopcap run`, up to its first request": partial(run, lambda: folder / "used.db"),
            "The same, on a new database": partial(run, lambda: folder / f"{time.time_ns()}.db"),
        }
        if not options.alone:
            rows["Importing `create_agent` and `ChatOpenAI`"] = imports
        # The first round compiles bytecode and makes used.db, so it is left out.
        _, *rounds = [[row() for row in rows.values()] for _ in range(options.rounds + 1)]
    medians = [
        [statistics.median(figures) for figures in zip(*row, strict=True)]
        for row in zip(*rounds, strict=True)
    ]
    print("| Start | Seconds | CPU seconds | Share of the imports' seconds | Of their CPU |")
    print("|---" * 5 + "|")
    for title, (seconds, cpu) in zip(rows, medians, strict=True):
        shares = f"{seconds / medians[-1][0]:.2f} | {cpu / medians[-1][1]:.2f}"
        print(f"| {title} | {seconds:.2f} | {cpu:.2f} | {'|' if options.alone else shares} |")


if __name__ == "__main__":
    main()
