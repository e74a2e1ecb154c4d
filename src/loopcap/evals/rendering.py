"""A report as text: the misses with their traces, then the models side by side."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from loopcap.evals.report import CaseResult, ModelResult, Report
from loopcap.evals.trial import Trial
from loopcap.text import brief, printable

_ROWS: dict[str, Callable[[ModelResult], str]] = {
    "Right": lambda result: _share(result.cases),
    "95% interval": lambda result: "{:.0%} to {:.0%}".format(*result.interval),
    "Wrong actions": lambda result: f"{result.wrong_actions:,}",
    "Confidently wrong": lambda result: f"{result.verdicts.get('confidently_wrong', 0):,}",
    "Declined": lambda result: f"{result.verdicts.get('declined', 0):,}",
    "Errors": lambda result: f"{result.verdicts.get('error', 0):,}",
    "Tokens in": lambda result: f"{result.usage.input_tokens:,}",
    "Tokens out": lambda result: f"{result.usage.output_tokens:,}",
    "Cost": lambda r: "unknown" if r.usage.cost_usd is None else f"${r.usage.cost_usd:,.4f}",
    "Seconds in all": lambda result: f"{result.usage.seconds:,.1f}",
    "Seconds, median": lambda result: f"{median(t.usage.seconds for t in result.trials):,.1f}",
}


def as_text(report: Report) -> str:
    results = report.results
    parts = [
        describe_misses(case, f" on {result.model}" if len(results) > 1 else "")
        for result in results
        for case in result.cases
    ]
    parts += [_table(list(_differences(results))), _table(list(_summary(results)))]
    for result in results:
        if compared := result.comparison:
            line = (
                f"{result.model} against the baseline: {compared.rate_before:.0%} before, "
                f"{compared.rate_now:.0%} now (p = {compared.p_value:.2g} for a fall in that rate)."
            )
            parts.append("\n  ".join([line, *compared.notes]))
    parts.append("\n  ".join(["Passed." if report.passed else "Failed.", *report.failures]))
    return printable("\n\n".join(filter(None, parts)))


def describe_misses(case: CaseResult, suffix: str = "") -> str:
    """Give one trace for each way in which a case missed."""
    tries = case.trials + case.retries
    ways: dict[tuple[str, ...], list[Trial]] = {}
    for trial in tries:
        if not trial.is_right:
            ways.setdefault((trial.verdict, *trial.problems), []).append(trial)
    blocks = []
    for first, *others in ways.values():
        often = f" ({1 + len(others)} of {len(tries)} tries)" if len(tries) > 1 else ""
        heading = f"{label(first).upper()}{suffix}: {brief(case.name, 200)}{often}"
        problems = [f"  {brief(problem, 1200)}" for problem in first.problems]
        blocks.append("\n".join([heading, *problems, *(f"    {line}" for line in first.trace)]))
    return "\n\n".join(blocks)


def label(trial: Trial) -> str:
    return trial.verdict.replace("_", " ")


def _summary(results: Sequence[ModelResult]) -> Iterator[list[str]]:
    yield ["Model", *(result.model for result in results)]
    for heading, cell in _ROWS.items():
        yield [heading, *map(cell, results)]
    for tag in sorted({tag for case in results[0].cases for tag in case.tags}):
        groups = ([case for case in result.cases if tag in case.tags] for result in results)
        yield [f"Right in {tag}", *map(_share, groups)]
    scores = [result.scores for result in results]
    for name in dict.fromkeys(name for each in scores for name in each):
        yield [f"Mean {name}", *(f"{each[name]:.3g}" if name in each else "" for each in scores)]


def _differences(results: Sequence[ModelResult]) -> Iterator[list[str]]:
    """Yield the cases on which the models differ."""
    rows = [
        [cases[0].name, *(f"{case.right} of {len(case.trials)}" for case in cases)]
        for cases in zip(*(result.cases for result in results), strict=True)
        if len({case.right for case in cases}) > 1
    ]
    if rows:
        yield ["Where they differ", *(result.model for result in results)]
        yield from rows


def _share(cases: Sequence[CaseResult]) -> str:
    right, tries = sum(case.right for case in cases), sum(len(case.trials) for case in cases)
    return f"{right:,} of {tries:,} ({right / tries:.0%})"


def _table(rows: list[list[str]]) -> str:
    cells = [[printable(brief(cell, 60)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
