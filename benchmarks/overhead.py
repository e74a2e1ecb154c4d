"""CPU for each tool step, beside other libraries: `python -m benchmarks.overhead`.

A fake model asks for one 1 kB result after another. Each library has its own process, and they
take turns, so a busy machine slows them alike. A figure is the CPU of all the process's threads
for one run, divided by its steps: the median of the rounds. Rounds share an agent and its
database, after one untimed run that compiles graphs and SQL, as in a server.
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.peers import environment, fake_provider, peer_python

TITLES = {
    "loopcap": "loopcap, SQLite",
    "create_agent": "`create_agent`, SQLite",
    "agno": "agno, nothing saved",
}
LONG = 300  # A longer run is its own average, so it gets one round and no untimed run.


def start(library: str, url: str) -> subprocess.Popen[str]:
    python = sys.executable if library == "loopcap" else peer_python()
    command = [python, "-m", "benchmarks.peers.steps", library, url]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment(), stdin=pipe, stdout=pipe, text=True)


def milliseconds(library: subprocess.Popen[str], steps: int) -> float:
    print(steps, file=library.stdin, flush=True)
    return 1000 * float(library.stdout.readline() or sys.exit(1)) / steps


def measure(libraries: list[subprocess.Popen[str]], steps: int, rounds: int) -> list[float]:
    if steps <= LONG:
        for library in libraries:
            milliseconds(library, steps)
    else:
        rounds = 1
    taken = [[milliseconds(library, steps) for library in libraries] for _ in range(rounds)]
    return [statistics.median(figures) for figures in zip(*taken, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--rounds", type=int, default=5, help=f"one above {LONG} steps")
    parser.add_argument("--alone", action="store_true", help="measure only loopcap")
    parser.add_argument(
        "--peer-steps",
        type=int,
        default=LONG,
        metavar="N",
        help="the peers' longest run; at 1,000 they take minutes and 2 GB of disk",
    )
    options = parser.parse_args()
    names = ["loopcap"] if options.alone else list(TITLES)
    headings = ["Steps", *(TITLES[name] for name in names)]
    headings += [f"loopcap / {name}" for name in names[1:]]
    with fake_provider() as url, ExitStack() as stack:
        libraries = [stack.enter_context(start(name, url)) for name in names]
        measure(libraries, 3, 1)  # Imports and first-use caches are start-up, not steps.
        print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
        for steps in options.steps:
            entered = libraries if steps <= options.peer_steps else libraries[:1]
            ours, *theirs = measure(entered, steps, options.rounds)
            cells = [f"{steps:,}", *(f"{figure:.1f} ms" for figure in (ours, *theirs))]
            cells += [f"{ours / figure:.2f}" for figure in theirs]
            print("|", " | ".join(cells + [""] * (len(headings) - len(cells))), "|", flush=True)


if __name__ == "__main__":
    main()
