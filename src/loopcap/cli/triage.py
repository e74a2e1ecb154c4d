"""`loopcap tests`: import test reports and triage them, with no model."""

import gc
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from loopcap.cli.options import AsJson, Db, Sample
from loopcap.cli.output import print_document, say, warn
from loopcap.errors import UsageError
from loopcap.text import count

if TYPE_CHECKING:
    from loopcap.agents.qa.triage import Triage

app = typer.Typer(help="Import test reports and tell flaky from broken.", no_args_is_help=True)

Reports = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH...", help="Read these reports, and not the imported history."),
]


def _label(help_text: str) -> Any:
    return typer.Option(metavar="TEXT", help=help_text, show_default=False)


Branch = Annotated[str, _label("Also read this branch. [default: from CI]")]
DefaultBranch = Annotated[
    str, typer.Option(envvar="CI_DEFAULT_BRANCH", metavar="TEXT", help="If not main or master.")
]
Limit = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Show N tests, or all with 0. [default: 50]")
]


@app.command("import")
def import_reports(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs or zip files.")
    ],
    commit: Annotated[str, _label("The commit tested. [default: from CI]")] = "",
    env: Annotated[str, _label("The environment, such as linux-py3.12.")] = "",
    run: Annotated[str, _label("The id of the run. [default: from CI]")] = "",
    branch: Annotated[str, _label("The branch tested. [default: from CI]")] = "",
    keep: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Keep only the last N runs of each env and branch."),
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Add test reports to the history."""
    from loopcap.agents.qa import store
    from loopcap.agents.qa.batch import read_batch, unread
    from loopcap.agents.qa.ci import Labels, ci_labels
    from loopcap.store.database import Database

    labels = Labels(run, commit, branch, env), ci_labels()
    try:
        batch = read_batch(paths, *labels)
    except UsageError as error:
        if lost := unread([str(error)], *labels):
            store.save(Database.open(db), lost)
        raise
    totals = batch.totals()
    changed = store.save(Database.open(db), batch.parts + unread(batch.damaged, *labels), keep)
    for note in batch.damaged + batch.notes:
        warn(note)
    if batch.parts and not changed:
        warn("Imported before, so nothing changed. If this is another run, give a new --run.")
    say(
        json.dumps(totals)
        if as_json
        else f"Read {count(totals['cases'], 'result')} in {count(totals['files'], 'file')}: "
        f"{totals['passed']:,} passed ({totals['flaky_in_run']:,} on retry), "
        f"{totals['failed']:,} failed, {totals['skipped']:,} skipped."
    )
    raise typer.Exit(2 if batch.damaged else 0)


class ReportsCommand(TyperCommand):
    """Lets --reports take all the paths that follow it, and --html take none."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        for arg, following in zip(args, [*args[1:], "--"], strict=False):
            if spelt[-2:-1] == ["--reports"] and _is_path(arg):
                spelt.append("--reports")
            spelt.append("--html=-" if arg == "--html" and following.startswith("--") else arg)
        return super().parse_args(ctx, spelt)


def _is_path(arg: str) -> bool:
    """Tell a path from an option or a question."""
    return os.path.lexists(arg) or bool(re.fullmatch(r"(?!-)\S*[./\\*][^\s?]*", arg))


@app.command("triage", cls=ReportsCommand)
def triage_tests(
    context: typer.Context,
    reports: Reports = None,
    sample: Sample = False,
    branch: Branch = "",
    default_branch: DefaultBranch = "",
    fail_on: Annotated[
        str,
        typer.Option(
            metavar="VERDICTS",
            help="Exit 1 if a test that fails in the latest run has one, such as broken,unsure.",
        ),
    ] = "",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    html: Annotated[
        str | None, typer.Option(metavar="[FILE]", help="Write a heat map, or print it.")
    ] = None,
    limit: Limit = None,
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Rank the tests: broken, unsure, flaky, fixed or stable."""
    from loopcap.agents.qa import render

    # Nothing here makes cycles, and looking for them among a million objects takes seconds.
    gc.disable()
    context.call_on_close(gc.enable)
    gated = _verdicts(fail_on)
    if as_json + markdown + (html == "-") > 1:
        raise UsageError("Only one format can be printed. Choose one, or give --html a file.")
    triage = _loaded(reports, branch, sample=sample, db=db, default_branch=default_branch)

    def rows(usual: int | None) -> int | None:
        return usual if limit is None else limit or None

    if html not in (None, "-"):
        _write(Path(str(html)), render.as_html(triage, rows(render.PAGE_ROWS)))
    if as_json:
        _print_rows(finding.as_data() for finding in triage.findings[: rows(None)])
    elif html == "-":
        _print_utf8(render.as_html(triage, rows(render.PAGE_ROWS)))
    elif markdown:
        _print_utf8(render.as_markdown(triage, rows(50)))
    else:
        print_document(render.as_text(triage, rows(50)))
    if gated:
        _gate(triage, gated)


@app.command("find", cls=ReportsCommand)
def find_tests(
    show: Annotated[
        str,
        _label(
            "all, problems, failing (now), failed, newly-failing, changed, skipped or a verdict."
        ),
    ] = "all",
    order: Annotated[
        str, _label("urgency, failures, failure-rate, slowest or fastest.")
    ] = "urgency",
    test: Annotated[str, _label("A test's name, or a part of it.")] = "",
    branch: Annotated[str, _label("Only the runs on this branch.")] = "",
    env: Annotated[str, _label("An environment, or a part of its name.")] = "",
    suite: Annotated[str, _label("A file, package or class, or words of its name.")] = "",
    error: Annotated[str, _label("Text in the error message.")] = "",
    since: Annotated[str, _label("2026-03-01, today, 24h, 7d, 2w, 5runs or a commit.")] = "",
    until: Annotated[str, _label("As for --since.")] = "",
    limit: Limit = None,
    reports: Reports = None,
    sample: Sample = False,
    default_branch: DefaultBranch = "",
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """Filter and rank the tests."""
    from loopcap.agents.qa import render
    from loopcap.agents.qa.filters import Order, Query, Show
    from loopcap.agents.qa.load import Source
    from loopcap.agents.qa.query import answer

    chosen = _choice("--show", show, Show), _choice("--order", order, Order)
    source = Source(reports, sample=sample, db=db, default_branch=default_branch)
    for note in source.damaged + source.notes:
        warn(note)
    found = answer(Query(*chosen, branch, env, suite, error, since, until, test), source)
    if as_json:
        tests = [row.as_data() for row in found.rows[: limit or None]]
        totals = {"filters": found.applied, "runs": found.runs, "total": len(found.rows)}
        print(json.dumps({**totals, "tests": tests}))
    else:
        print_document(render.answer_as_text(found, 50 if limit is None else limit or None))


@app.command("quarantine", cls=ReportsCommand)
def quarantine_tests(
    form: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="text, json, pytest, playwright, surefire or go."
        ),
    ] = "text",
    reports: Reports = None,
    sample: Sample = False,
    branch: Branch = "",
    default_branch: DefaultBranch = "",
    as_json: AsJson = False,
    db: Db = None,
) -> None:
    """List the known flakes for a test runner, each with its reason and its way out."""
    from loopcap.agents.qa.quarantine import Format, quarantine, written

    chosen = _choice("--format", "json" if as_json else form, Format)
    triage = _loaded(reports, branch, sample=sample, db=db, default_branch=default_branch)
    entries = quarantine(triage)
    document, left_out = written(entries, chosen, {finding.test for finding in triage.findings})
    for entry in entries if chosen == "go" else ():  # A pattern has no room for comments.
        warn(f"{entry.test}: {entry.reason} {entry.way_out}")
    for entry in left_out:
        warn(f"Left out, as the {chosen} format cannot single it out: {entry.test}")
    _print_utf8(document)


def _choice(flag: str, value: str, choices: Any) -> Any:
    if (chosen := value.lower().replace("-", "_")) not in get_args(choices):
        listed = ", ".join(get_args(choices)).replace("_", "-")
        raise UsageError(f"{flag} takes {listed}, not {value!r}.")
    return chosen


def _verdicts(listed: str) -> set[str]:
    from loopcap.agents.qa.triage import VERDICTS

    chosen = set(listed.lower().replace(",", " ").split())
    if unknown := chosen.difference(VERDICTS):
        raise UsageError(f"--fail-on takes {', '.join(VERDICTS)}, not {min(unknown)!r}.")
    return chosen


def _gate(triage: "Triage", verdicts: set[str]) -> None:
    if blockers := [finding for finding in triage.findings if finding.blocks(verdicts)]:
        listed = " or ".join(sorted(verdicts))
        warn(f"Failing in the latest run, and {listed}: {count(len(blockers), 'test')}.")
        if new := sum(finding.verdict not in verdicts for finding in blockers):
            warn(f"That includes {count(new, 'failure')} not yet known to be a flake.")
        raise typer.Exit(1)
    if not triage.findings or triage.gaps:
        raise UsageError("Results are missing, so --fail-on cannot pass. Check the reports.")


def _write(path: Path, page: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None


def _print_rows(rows: Iterable[object]) -> None:
    """Print a JSON list with a row on each line, without holding it all."""
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n " if number else "") + json.dumps(row))
    print("]", flush=True)


def _print_utf8(document: str) -> None:
    """A document is UTF-8 even where a pipe's encoding is not, as on Windows."""
    sys.stdout.buffer.write(f"{document}\n".encode())
    sys.stdout.buffer.flush()


def _loaded(reports: list[str] | None, branch: str | None, **source: Any) -> "Triage":
    from loopcap.agents.qa.ci import ci_labels
    from loopcap.agents.qa.load import load_triage

    triage = load_triage(reports, branch=branch or ci_labels().branch, **source)
    for note in triage.notes:
        warn(note)
    return triage
