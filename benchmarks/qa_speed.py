"""The demo's question, beside a release: `python -m benchmarks.qa_speed [--against COMMIT]`.

Each is asked twice, in a new process and on its own embedded model. Needs Linux or macOS.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
QUESTION = "Is login_redirect flaky or genuinely broken? Compare it with checkout_pay."


def is_right(answer: str) -> bool:
    def says(test: str, verdict: str) -> bool:
        return bool(re.search(rf"{test}\W* (test )?is (\w+ly |a )?{verdict}", answer, re.I))

    return says("login_redirect", "flaky") and says("checkout_pay", "broken")


def timed(source: Path, scratch: str) -> float:
    db = f"{scratch}/{time.time_ns()}.db"
    command = [sys.executable, "-m", "loopcap", "qa", "--sample", QUESTION, "--model", "local"]
    environment, started = os.environ | {"PYTHONPATH": str(source)}, time.perf_counter()
    ran = subprocess.run([*command, "--db", db], env=environment, capture_output=True, text=True)
    if not is_right(ran.stdout):
        sys.exit(f"{source} answered wrongly:\n{ran.stdout}{ran.stderr}")
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="4dcb2c9", metavar="COMMIT")
    against = parser.parse_args().against
    print("| Version | First use | Second use |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", against, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        seconds = []
        for name, source in {"This one": ROOT / "src", against: Path(scratch, "src")}.items():
            first, second = timed(source, scratch), timed(source, scratch)
            print(f"| {name} | {first:.1f} s | {second:.1f} s |", flush=True)
            seconds.append(second)
    print(f"\nA second use takes {seconds[0] / seconds[1]:.2f} times as long.")


if __name__ == "__main__":
    main()
