"""The `loopcap` command."""

import sys

from loopcap.cli.output import warn
from loopcap.errors import LoopcapError, UsageError


def main() -> None:
    from loopcap.cli.app import app

    try:
        app(prog_name="loopcap")
    except LoopcapError as error:
        warn(f"loopcap: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
