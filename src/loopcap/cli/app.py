"""The table of commands. A command's module imports its heavy parts inside the command."""

import typer

from loopcap.cli import (
    docs,
    doctor,
    evals,
    graph,
    plan,
    qa,
    replay,
    runs,
    serve,
    shop,
    support,
    telemetry,
    threads,
    tickets,
    triage,
    worker,
)

app = typer.Typer(
    help="Tool-using agents whose runs always end and never act twice.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.callback()(telemetry.export_spans)
app.command(cls=triage.ReportsCommand)(qa.qa)
for command in (
    docs.docs,
    plan.plan,
    support.support,
    runs.run,
    runs.resume,
    runs.cancel,
    threads.show,
    threads.threads,
    threads.prune,
    threads.delete,
    replay.export,
    replay.replay,
    graph.graph,
    doctor.doctor,
    serve.serve,
    worker.worker,
):
    app.command()(command)
app.command("eval")(evals.evaluate)
app.command()(evals.case)
app.add_typer(shop.app, name="shop")
app.add_typer(tickets.app, name="tickets")
app.add_typer(triage.app, name="tests")
