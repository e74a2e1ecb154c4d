"""`loopcap export` and `replay`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db, Thread, ThreadAgent
from loopcap.cli.output import print_document, print_json, say, warn
from loopcap.errors import UsageError
from loopcap.text import count, file_stem


def export(
    thread: Thread,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="[default: THREAD.replay.json]"),
    ] = None,
    db: Db = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the recording instead.")] = False,
) -> None:
    """Write a thread to a file that `replay` can run again."""
    from loopcap.store.database import Database
    from loopcap.testing import recording

    recorded = recording.export(Database.open(db), thread)
    if output or not as_json:
        output = output or Path(f"{file_stem(thread)}.replay.json")
        recording.save(recorded, output)
    if as_json:
        print_json(recorded.as_data())
    else:
        say(str(output))


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    agent: ThreadAgent = None,
    prompts: Annotated[
        bool, typer.Option(help="Compare the instructions, examples and tool descriptions.")
    ] = True,
    update: Annotated[
        bool, typer.Option("--update", help="Rewrite FILE with what today's agent does.")
    ] = False,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Run a recording against today's agent, with no model and no tools.

    It compares digests of the instructions and tools (--no-prompts skips them), each call and how
    it ended, each pause and decision, and the answer with its output. It ignores ids, usage and
    loopcap's own sentences. A stop for time, tokens, cost or a failing model is played as recorded,
    and a cancelled run is compared up to that point.
    """
    from loopcap.testing import recording, replaying

    recorded = recording.load(file)
    with redirect_stdout(sys.stderr):  # The agent's file may print.
        result = replaying.replay(recorded, agent, prompts=prompts, db=db)
    difference, runs = result.difference, count(len(result.outcomes), "run")
    if as_json:
        print_json({"same": not difference, "difference": difference, "runs": result.outcomes})
    else:
        print_document(str(difference or f"No difference in {runs}."))
    if difference and not update:
        raise typer.Exit(1)
    if difference:
        if result.recording is None:
            raise UsageError(
                f"{file} is unchanged: today's agent needs a reply or a result that it does not "
                "hold. Run the agent, and export the new thread."
            )
        recording.save(result.recording, file)
        warn(f"{file} now holds today's {runs}.")
