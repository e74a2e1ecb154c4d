"""The options that several commands take."""

from typing import Annotated

import typer

Db = Annotated[
    str | None,
    typer.Option("--db", metavar="PATH|URL", help="SQLite file or Postgres URL. [env: LOOPCAP_DB]"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Sample = Annotated[bool, typer.Option("--sample", help="Use the sample data in the package.")]
Thread = Annotated[str, typer.Argument(metavar="THREAD")]
ThreadAgent = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="The agent, if Python started it or it moved."),
]
Backend = Annotated[str | None, typer.Option(metavar="FILE.py:NAME", help="Your own order system.")]
