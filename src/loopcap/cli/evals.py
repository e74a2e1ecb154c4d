"""`loopcap eval` and `case`."""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopcap.cli.options import AsJson, Db, Sample, Thread, ThreadAgent
from loopcap.cli.output import print_document, print_json, warn
from loopcap.cli.settings import ModelSettings, with_settings
from loopcap.errors import ModelError, UsageError
from loopcap.text import brief, count

if TYPE_CHECKING:
    from loopcap.evals.cases import Case
    from loopcap.evals.running import Step
    from loopcap.store.records import Spec

_GO_ON = "The finished tries are kept. Run the same command to go on."


@dataclass
class EvalSettings(ModelSettings):
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="In place of the agent's. Repeat it to compare models."),
    ] = None  # type: ignore[assignment]
    db: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="Where a ready agent reads imported data."),
    ] = None

    def specs(self) -> "list[Spec]":
        shared = {field.name: getattr(self, field.name) for field in fields(ModelSettings)}
        models: list[Any] = self.model or [None]
        return [ModelSettings(**shared | {"model": model}).spec() for model in models]


@with_settings
def evaluate(
    agent: Annotated[
        str, typer.Argument(metavar="AGENT", help="FILE.py:NAME, or qa, docs, plan or support.")
    ],
    files: Annotated[list[Path], typer.Argument(metavar="CASES...", help="YAML or JSON Lines.")],
    settings: EvalSettings,
    repeat: Annotated[int, typer.Option(metavar="N", help="Tries of each case.")] = 1,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME|TAG", help="Run just these. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Run the first N.")] = None,
    live: Annotated[
        list[str] | None,
        typer.Option(metavar="TOOL", help="Really run this action where a case gives no result."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail only if worse than this.")
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the results as a baseline.")
    ] = None,
    min_pass: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Fail only under this rate, or on a wrong action."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="Cases to run at once.")] = 1,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Do not go on from an interrupted run.")
    ] = False,
    sample: Sample = False,
    as_json: AsJson = False,
) -> None:
    """Score an agent on cases, without running its actions."""
    from loopcap.evals import baseline as baselines
    from loopcap.evals.cases import gather
    from loopcap.evals.junit import check_target
    from loopcap.evals.progress import Progress
    from loopcap.evals.running import Evaluation
    from loopcap.evals.subjects import Subject

    cases = _chosen(gather(files), only or [])[:limit]
    if save_baseline:
        baselines.check_target(save_baseline)
    if junit:
        check_target(junit)
    options = {"sample": True} if sample else {}
    subjects = [Subject(agent, spec, options=options, db=settings.db) for spec in settings.specs()]
    meter = _Meter(shows_model=len(subjects) > 1)
    evaluation = Evaluation(
        subjects, cases, repeat, live or (), baseline, min_pass, jobs, Progress(), not fresh, meter
    )
    try:
        with redirect_stdout(sys.stderr):  # The agent's file and its tools may print.
            report = evaluation.run()
    except KeyboardInterrupt:
        warn(f"Interrupted. {_GO_ON}")
        raise typer.Exit(130) from None
    except ModelError as error:
        raise ModelError(f"{error} {_GO_ON}") from None
    if as_json:
        print_json(report)
    else:
        warn("")
        print_document(str(report))
    if junit:
        report.save_junit(junit)
    if save_baseline and baseline and not report.passed:
        warn(f"The gate failed, so {save_baseline} is unchanged.")
    elif save_baseline:
        report.save_baseline(save_baseline)
        warn(f"Saved the baseline {save_baseline}.")
    raise typer.Exit(0 if report.passed else 1)


def _chosen(cases: "list[Case]", only: list[str]) -> "list[Case]":
    from loopcap.evals.cases import unknown

    known = dict.fromkeys(label for case in cases for label in (*case.tags, case.name))
    for wanted in only:
        if wanted not in known:
            raise UsageError(f"--only: {unknown('case or tag', wanted, known)}")
    return [case for case in cases if not only or {case.name, *case.tags} & {*only}]


class _Meter:
    """Prints a line for each try, with the time that the rest may take."""

    def __init__(self, shows_model: bool) -> None:
        self.shows_model = shows_model
        self._times: list[float] = []
        self._has_reused = False

    def __call__(self, step: "Step") -> None:
        from loopcap.evals.rendering import label

        if step.is_reused and not self._has_reused:
            self._has_reused = True
            warn("Going on from an interrupted run. --fresh starts again.")
        remarks = [step.model] * self.shows_model + ["kept"] * step.is_reused
        if not step.is_reused:
            self._times.append(time.monotonic())
            remarks += [f"{step.trial.usage.seconds:.1f} s", *self._time_left(step)]
        number = "again" if step.is_retry else f"{step.done}/{step.planned}"
        case = brief(step.trial.case, 60)
        warn(f"[{number}] {label(step.trial)}: {case} ({', '.join(remarks)})")

    def _time_left(self, step: "Step") -> list[str]:
        pace = (self._times[-1] - self._times[0]) / max(1, len(self._times) - 1)
        minutes = round(pace * (step.planned - step.done) / 60)
        return [f"about {count(minutes, 'minute')} left"] if minutes else []


def case(
    thread: Thread,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Add it to this file.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="[default: THREAD]")] = None,
    agent: ThreadAgent = None,
    db: Db = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON Lines.")] = False,
) -> None:
    """Turn a thread into a case for `eval`."""
    import json

    from loopcap.evals import drafting
    from loopcap.store.database import Database

    with redirect_stdout(sys.stderr):
        drafted = drafting.draft(Database.open(db), thread, name, agent)
    if output:
        drafting.append(drafted, output)
        warn(f"Added the case to {output}. It expects what the agent did, so correct it there.")
    if as_json or not output:
        print_document(json.dumps(drafted) if as_json else drafting.as_yaml(drafted).rstrip("\n"))
