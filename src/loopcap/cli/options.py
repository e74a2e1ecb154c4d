"""The options that every command takes."""

from typing import Annotated

import typer

Db = Annotated[
    str | None,
    typer.Option("--db", metavar="PATH|URL", help="SQLite file or Postgres URL. [env: LOOPCAP_DB]"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Sample = Annotated[bool, typer.Option("--sample", help="Use the sample data in the package.")]
Thread = Annotated[str, typer.Argument(metavar="THREAD")]
