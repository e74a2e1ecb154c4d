"""`loopcap run`, `resume` and `cancel`."""

from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db, Thread, ThreadAgent
from loopcap.cli.output import print_document, print_json, say
from loopcap.cli.settings import Message, Settings, with_settings
from loopcap.errors import UsageError


@with_settings
def run(
    agent: Annotated[str, typer.Argument(metavar="FILE.py:NAME")],
    settings: Settings,
    message: Message = None,
) -> None:
    """Run an agent or a LangGraph graph of your own."""
    import sys
    from contextlib import redirect_stdout

    from loopcap import catalog, user_code
    from loopcap.cli.talk import talk

    source = user_code.absolute(agent)
    with redirect_stdout(sys.stderr):
        loaded = catalog.load_agent(settings.spec(source), settings.db)
    talk(loaded, message, settings, source=source)


def resume(
    thread: Thread,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID", help="Run it.")] = None,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID", help="Do not run it.")] = None,
    done: Annotated[list[str] | None, typer.Option(metavar="ID", help="It did happen.")] = None,
    retry: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="It did not happen: run it again.")
    ] = None,
    answer: Annotated[
        list[str] | None, typer.Option(metavar="ID=TEXT", help="Answer a question.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Tell the model why you reject.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides.")] = None,
    agent: ThreadAgent = None,
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Go on after a pause or a crash, deciding on the calls that wait."""
    from loopcap.cli.talk import Terminal
    from loopcap.store.database import Database
    from loopcap.store.decisions import Decisions

    terminal = Terminal(Database.open(db), as_json, source=agent)
    if any("=" not in pair for pair in answer or ()):
        raise UsageError("--answer takes the question's id and the answer: --answer ID=TEXT.")
    answers = dict(pair.split("=", 1) for pair in answer or ())
    rejected = dict.fromkeys(reject or (), reason or "")
    decisions = Decisions(approve or (), rejected, done or (), retry or (), {}, answers, by)
    terminal.finish(terminal.resume(thread, decisions))


def cancel(thread: Thread, db: Db = None, as_json: AsJson = False) -> None:
    """Stop what runs or waits on a thread, and return once it has stopped."""
    from loopcap.blocking import blocking
    from loopcap.runtime import runner
    from loopcap.store.database import Database

    outcome = blocking(runner.cancel(Database.open(db), thread))
    if as_json:
        print_json(outcome)
    elif outcome.status == "cancelled":
        print_document(outcome.answer)
    else:
        say(f"Nothing to cancel: the thread's last run has ended as {outcome.status}.")
