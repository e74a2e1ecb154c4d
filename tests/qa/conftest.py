import os
import sys
from typing import NamedTuple

import pytest

from loopcap.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    for name in os.environ:
        if name.startswith(("CI_", "BUILD_", "GIT_BRANCH", "GIT_COMMIT", "BRANCH_", "CHANGE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def loopcap(monkeypatch, capsys, db):
    """Run a command on the test's database."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["loopcap", *map(str, arguments), "--db", db])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run
