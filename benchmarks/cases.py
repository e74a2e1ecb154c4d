"""The command line of every benchmark that scores a model on a public data set."""

import argparse
import json
import random
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from loopcap import cli

Row = dict[str, Any]
BUILT = Path(__file__).parents[1] / "build" / "cases"


def run_eval(agent: str, name: str, file: str, convert: Callable[[Row, Path], Row | None]) -> None:
    """Write a data set as a case file, and run `loopcap eval` on it with the further options."""
    parser = argparse.ArgumentParser(epilog="Other options go to `loopcap eval`.")
    parser.add_argument("data", type=Path, help=f"the data folder, or {name}/ inside it")
    parser.add_argument("--seed", type=int, help="shuffle the cases, so that --limit is a sample")
    given, options = parser.parse_known_args()
    folder = given.data / name if (given.data / name).is_dir() else given.data
    if not (folder / file).is_file():
        parser.error(f"there is no {folder / file}")
    BUILT.mkdir(parents=True, exist_ok=True)
    lines = [f"{json.dumps(case)}\n" for case in converted(folder / file, convert)]
    if given.seed is not None:
        random.Random(given.seed).shuffle(lines)
    (cases := BUILT / f"{name}.jsonl").write_text("".join(lines), "utf-8")
    sys.argv = ["loopcap", "eval", agent, str(cases), *options]
    cli.main()


def converted(file: Path, convert: Callable[[Row, Path], Row | None]) -> Iterable[Row]:
    rows = map(json.loads, file.read_bytes().splitlines())
    return filter(None, (convert(row, file.parent.resolve()) for row in rows))


def arguments(
    description: str | None, name: str, file: str
) -> tuple[Path, str, list[dict[str, Any]]]:
    """The folder of the data set `name`, the model, and the chosen cases of its `file`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"the data folder, or {name}/ inside it")
    parser.add_argument("--model", default="local")
    parser.add_argument("--start", type=int, default=0, help="cases to skip")
    parser.add_argument("--limit", type=int, help="cases to run")
    given = parser.parse_args()
    folder = given.data / name if (given.data / name).is_dir() else given.data
    lines = (folder / file).read_text("utf-8").splitlines() if (folder / file).is_file() else []
    if not (chosen := lines[given.start :][: given.limit]):
        parser.error(f"found no cases to run in {folder / file}")
    return folder, given.model, [json.loads(line) for line in chosen]
