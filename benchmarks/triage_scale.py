"""Time and memory of import and triage: `python -m benchmarks.triage_scale`.

Each shape of history is made up at a tenth of a million results and at a million. The commands
run as a user runs them, start-up included. Needs Linux or macOS.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


def results(run: int, tests: int) -> Iterator[tuple[str, str, str]]:
    """Class, name and error. One test in twenty is flaky, and one in a thousand is broken."""
    chance = random.Random(run)
    for test in range(tests):
        fails = test % 1000 == 1 or (test % 20 == 0 and chance.random() < 0.2)
        error = f"TimeoutError: no reply on port {chance.randrange(65536)}" if fails else ""
        yield f"shop.tests.test_area_{test // 50}.Checks", f"test_behaviour_{test}", error


def write_junit(folder: Path, runs: int, tests: int) -> None:
    for run in range(runs):
        with (folder / f"run-{run}.xml").open("w") as file:
            file.write('<testsuite name="pytest">\n')
            for group, name, error in results(run, tests):
                fault = f'<failure message="{error}"/>' if error else ""
                file.write(f'<testcase classname="{group}" name="{name}">{fault}</testcase>\n')
            file.write("</testsuite>\n")


def write_csv(folder: Path, runs: int, tests: int) -> None:
    with (folder / "history.csv").open("w") as file:
        file.write("run,commit,timestamp,env,test,status,message\n")
        for run in range(runs):
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + run * 3600))
            for group, name, error in results(run, tests):
                status = "failed" if error else "passed"
                file.write(f"{run},c{run // 2},{stamp},linux,{group}.{name},{status},{error}\n")


# The writer, then (runs, tests) for the small history and for the large one.
SHAPES = {
    "JUnit, 10,000 tests": (write_junit, (10, 10_000), (100, 10_000)),
    "CSV, 1,000 runs": (write_csv, (1000, 100), (1000, 1000)),
    "CSV, 10 runs": (write_csv, (10, 10_000), (10, 100_000)),
    "JUnit, one file": (write_junit, (1, 100_000), (1, 1_000_000)),
}


def measure(*arguments: str) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "loopcap", "tests", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    megabytes = used.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    seconds, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
    return f"{seconds:.1f} s ({cpu:.1f} CPU), {megabytes:.0f} MB"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| History | Results | Import | Triage | Triage `--json` |\n|---|---|---|---|---|")
    for shape, (write, *sizes) in SHAPES.items():
        for runs, tests in sizes:
            with tempfile.TemporaryDirectory() as reports, tempfile.TemporaryDirectory() as store:
                write(Path(reports), runs, tests)
                commands = (["import", reports], ["triage"], ["triage", "--json"])
                cells = [measure(*command, "--db", f"{store}/history.db") for command in commands]
            print("|", " | ".join([shape, f"{runs * tests:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
