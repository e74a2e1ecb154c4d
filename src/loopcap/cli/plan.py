"""`loopcap plan`."""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopcap.cli.docs import From, message_and_paths, open_documents
from loopcap.cli.options import Sample
from loopcap.cli.output import print_json, warn
from loopcap.cli.settings import Settings, with_settings
from loopcap.text import brief

if TYPE_CHECKING:
    from loopcap.cli.talk import Terminal
    from loopcap.outcome import Outcome


@with_settings
def plan(
    settings: Settings,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TASK]", help="Leave it out for a chat, or for --sample's tasks."),
    ] = None,
    paths: From = None,
    tools: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.py", help="Add the tools in this file.")
    ] = None,
    sample: Sample = False,
    review: Annotated[
        bool, typer.Option("--review", help="Wait for approval of the plan before it runs.")
    ] = False,
) -> None:
    """Plan a task, carry out the steps and verify each."""
    from loopcap.agents.docs.tools import show
    from loopcap.cli.talk import talk, terminal_for
    from loopcap.plan_agent import plan_agent

    task, paths = message_and_paths(words, paths)
    documents = open_documents(paths, sample) if paths or sample else ()
    with redirect_stdout(sys.stderr):  # The user's file may print.
        agent = plan_agent(documents, tools=tools or (), review=review, db=settings.db)
    if task is None and sample:
        _run_examples(terminal_for(agent, settings, show=show), settings)
    if task is not None:
        warn(f"Task: {brief(task, 400)}")
    talk(agent, task, settings, show=show)


def _run_examples(terminal: "Terminal", settings: Settings) -> None:
    """Run each task, and exit with the status of the first that is not answered."""
    from loopcap.plan_agent import EXAMPLE_TASKS
    from loopcap.store.records import new_id

    outcomes: list[Outcome] = []
    for task in EXAMPLE_TASKS:
        if outcomes:
            warn("")
        warn(f"Task: {task}")
        with redirect_stdout(io.StringIO() if settings.as_json else sys.stdout):
            outcomes.append(terminal.send(settings.thread or new_id("t_"), task))
        if outcomes[-1].status != "answered":
            break
    if settings.as_json:
        print_json(outcomes)
    terminal.finish(outcomes[-1])
