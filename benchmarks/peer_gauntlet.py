"""The gauntlet's cases, beside other libraries: `python -m benchmarks.peer_gauntlet`.

Every library meets the same faults, with its own guards on, and is judged by what happened.
benchmarks/peers/cases.py has the cases, and with_*.py each set-up. Needs Linux or macOS.
"""

import argparse
import json
import subprocess
import sys

from benchmarks.peers import environment, fake_provider, peer_python
from benchmarks.peers.cases import CASES

TITLES = {
    "loopcap": "loopcap",
    "langchain": "`create_agent`",
    "pydantic_ai": "pydantic-ai",
    "openai_agents": "OpenAI Agents",
    "agno": "agno",
}


def failures(library: str, url: str, cases: list[str]) -> dict[str, str]:
    python = sys.executable if library == "loopcap" else peer_python("requirements.txt")
    command = [python, "-m", "benchmarks.peers.cases", library, url, *cases]
    found = {}
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as process:
        for case, failure in map(json.loads, process.stdout):
            if failure:
                print(f"{library}, {case}: {failure}", file=sys.stderr, flush=True)
                found[case] = failure
    if process.returncode:
        sys.exit(f"The cases of {library} could not be run.")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    options = parser.parse_args()
    with fake_provider() as url:
        failed = [failures(library, url, options.cases) for library in options.libraries]
    rows = [["Case", *map(TITLES.get, options.libraries)], ["---"] * (len(failed) + 1)]
    for case in options.cases:
        rows.append([case, *("no" if case in theirs else "yes" for theirs in failed)])
    rows.append(["**Passed**", *(f"**{len(options.cases) - len(theirs)}**" for theirs in failed)])
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
