"""The notes from which the model writes its answer, once the script has ended."""

import re
from collections.abc import Collection

from loopcap.expressions.values import as_text
from loopcap.models.local.scripts import showing
from loopcap.models.local.scripts.interpreter import Interpreter
from loopcap.models.local.scripts.known import Known
from loopcap.models.local.scripts.task import Task

_SHORT, _MOST, _MOST_FIGURES = 300, 8, 50


def notes(task: Task, done: Interpreter, meant: Collection[str]) -> list[str]:
    """Say what was found, done and left undone. Shown a whole list again, it would pick anew."""
    notebook, found, acted = task.notebook, [], []
    progress = notebook.progress
    halt, refused, named = progress.halt, progress.refused, progress.called
    for call in notebook.calls:
        told = showing.gave(call, notebook.text(call))
        if task.acts(call.name):
            acted.append(f"{'Done' if notebook.state(call) == 'done' else 'Failed'}: {told}")
        elif notebook.state(call) != "done" and (done.printed or task.has_acted):
            continue  # It got round that, and would tell of it instead of the result.
        elif len(told) < _SHORT or not (done.printed or done.has_tested or acted):
            found.append(told)
    sent = {call.name for call in notebook.calls}
    left = [
        tool["name"]
        for name, tool in task.tools.items()
        if name in ({*named, *meant} if halt or progress.is_thought else named)
        and tool["name"] not in {*sent, *refused}
        and task.acts(tool["name"])
    ]
    why = "the condition rules it out" if done.has_tested or task.question else "nothing fits"
    undone = [f"{what}, as no tool does that" for what in done.impossible]
    undone += [f"{name}, as it may not be wanted" for name in [*refused, *progress.dropped]]
    undone += [f"{name}, as {why}" for name in left if not halt]
    notebook.skipped = undone + [f"{name}, as it was not settled" for name in left if halt]
    notebook.figure = "" if halt else done.total
    notebook.computed = [
        *done.printed,
        *sorted(done.figures)[:_MOST_FIGURES],
        *(as_text(call.args) for call in notebook.calls if task.acts(call.name)),
    ]
    grounds = [as_text(each) for each in done.grounds if undone]
    # With part of the facts, it would work the rest out itself, wrongly.
    short = (text for text in grounds if len(text) < _SHORT)
    facts = [] if halt else [*found[-_MOST:], *short, *done.printed]
    if progress.conclusion and not halt:
        facts = [*done.printed, progress.conclusion]
        figures = re.findall(r"\d+(?:\.\d+)?", progress.conclusion.replace(",", ""))
        known = Known(task, "")
        notebook.computed += [each for each in figures if known.follows_from_results(float(each))]
    ending = [*(f"Not done: {each}." for each in undone), *[f"Not done. {halt}"] * bool(halt)]
    return list(dict.fromkeys([*facts, *acted, *ending]))
