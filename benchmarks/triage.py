"""How often the verdicts are right: `python -m benchmarks.triage DATA`.

DATA holds `test-history/`, the CI history of dask/distributed, in which each case is a real
failure with what was known at that moment, and `test-reports/`, with `expected.json`.
"""

import argparse
import csv
import hashlib
import json
import tempfile
from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from loopcap.agents.qa.batch import read_batch
from loopcap.agents.qa.load import load_triage


def misread_reports(folder: Path) -> tuple[int, list[str]]:
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    wrong = []
    for name, counts in expected.items():
        totals = read_batch([folder / name]).totals()
        if any(counts[key] != value for key, value in totals.items() if key != "files"):
            wrong.append(name)
    return len(expected), wrong


def is_held_out(test: str) -> bool:
    """Split the tests in two, keeping a function's parameters together. Tune on the others only."""
    return hashlib.sha256(test.partition("[")[0].encode()).digest()[0] % 2 == 1


def score(folder: Path, *, held_out: bool = False) -> dict[str, Counter[tuple[str, str]]]:
    """For each rule, how often it gave each (label, verdict)."""
    with (folder / "dask_labels.csv").open(encoding="utf-8", newline="") as file:
        labels = {row["case"]: row for row in csv.DictReader(file)}
    ours: Counter[tuple[str, str]] = Counter()
    common: Counter[tuple[str, str]] = Counter()
    gate: Counter[tuple[str, str]] = Counter()
    history = (folder / "dask_history.csv").open(encoding="utf-8", newline="")
    with history, tempfile.TemporaryDirectory() as scratch:
        rows, path = csv.reader(history), Path(scratch, "case.csv")
        headings = next(rows)
        for case, lines in groupby(rows, key=itemgetter(0)):
            label = labels[case]
            if is_held_out(label["test"]) != held_out:
                continue
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([headings, *lines])
            (finding,) = (f for f in load_triage(path).findings if f.env == label["env"])
            ours[label["label"], finding.verdict] += 1
            gate[label["label"], "unsure" if finding.blocks({"broken", "unsure"}) else "flaky"] += 1
            both = "p" in finding.history.replace("s", "")[-6:]
            common[label["label"], "flaky" if both else "broken"] += 1
    return {"loopcap": ours, "both outcomes in the last six runs": common, "gate": gate}


def shares(tally: Counter[tuple[str, str]]) -> list[tuple[int, int]]:
    """Unsure of all, right of the rest, and called flaky of the broken."""
    unsure = sum(n for (_, verdict), n in tally.items() if verdict == "unsure")
    right = sum(n for (label, verdict), n in tally.items() if label == verdict)
    broken = sum(n for (label, _), n in tally.items() if label == "broken")
    total = tally.total()
    return [(unsure, total), (right, total - unsure), (tally["broken", "flaky"], broken)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", action="store_true", help="Score the tests not tuned on.")
    arguments = parser.parse_args()
    data = arguments.data
    files, wrong = misread_reports(data / "test-reports")
    print(f"Reports counted right: {files - len(wrong)} of {files}", *wrong, sep="\n  ")
    print("\n| Rule | Unsure | Right, of the rest | Broken called flaky |\n|---|---|---|---|")
    scores = score(data / "test-history", held_out=arguments.held_out)
    gate = scores.pop("gate")
    for rule, tally in scores.items():
        cells = (f"{part / whole:.1%} ({part}/{whole})" for part, whole in shares(tally))
        print("|", " | ".join([rule, *cells]), "|")
    for label in ("flaky", "broken"):
        passed, stopped = gate[label, "flaky"], gate[label, "unsure"]
        print(f"The gate excuses {passed} of {passed + stopped} {label} failures.")


if __name__ == "__main__":
    main()
