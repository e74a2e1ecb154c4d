"""The command line of every benchmark that scores a model on a public data set."""

import argparse
import json
from pathlib import Path
from typing import Any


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
