"""`loopcap graph`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db
from loopcap.cli.output import print_document, print_json
from loopcap.errors import UsageError


class Form(StrEnum):
    ascii = "ascii"
    mermaid = "mermaid"
    png = "png"


def graph(
    agent: Annotated[str, typer.Argument(help="qa, docs, plan, support or FILE.py:NAME.")],
    form: Annotated[
        Form | None, typer.Option("--format", help="By default ascii, or as the file's name says.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to a file.")] = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Draw an agent's graph, offline."""
    from tempfile import TemporaryDirectory

    from loopcap import catalog
    from loopcap.drawing import draw
    from loopcap.store.records import Spec

    # A ready agent has the same graph on any data, so the user's own is left alone.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        spec = Spec(name=agent, source=agent, options={"sample": True})
        compiled = catalog.build(spec, db or f"{scratch}/graph.db").compiled
    if as_json:
        return print_json(compiled.get_graph().to_json())
    by_suffix = {".png": Form.png, ".mmd": Form.mermaid}
    form = form or by_suffix.get(output.suffix.lower() if output else "", Form.ascii)
    if output is None and form is Form.png:
        raise UsageError("A PNG needs a file. Add --output graph.png.")
    drawing = draw(compiled, form)
    if output is None:
        return print_document(drawing.decode().rstrip())
    try:
        output.write_bytes(drawing)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}. Choose another path.") from None
    return None
