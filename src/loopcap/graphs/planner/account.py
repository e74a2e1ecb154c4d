"""The part of a planner's answer that code writes: which actions ran, and which did not."""

from collections.abc import Mapping, Sequence

from loopcap.graphs.planner.progress import PlanProgress
from loopcap.grounding import GroundingState
from loopcap.outcome import Step
from loopcap.runtime.run import Run
from loopcap.text import brief, call_text
from loopcap.tools.tool import Tool


def actions(run: Run, plan: Sequence[Step], tools: Mapping[str, Tool]) -> str:
    """List the actions from the ledger, those of sentence steps too, and the steps left out."""

    def acts(name: str | None) -> bool:
        return name in tools and not tools[str(name)].read_only

    ran: list[str] = []
    failed: list[str] = []
    skipped: list[str] = []
    for call in run.calls.values():
        if acts(call.tool) and call.code != "duplicate":
            line = f"{brief(call_text(call.tool, call.final_args), 200)}: {brief(call.result, 200)}"
            (ran if call.state == "done" else failed if call.ran else skipped).append(line)
    progress = run.state(PlanProgress)
    for step in plan:
        if acts(step.tool) and step.status == "skipped":
            skipped.append(f"{brief(step.text, 200)}: {step.result}")
        elif acts(step.tool) and progress.copies.get(str(step.number)) == []:
            skipped.append(f"{brief(step.text, 200)}: the list is empty")
    skipped += [f"{brief(text, 200)}: its plan failed" for text in progress.dropped.values()]
    skipped += run.state(GroundingState).skipped
    if not (ran or failed or skipped):
        return ""
    parts = ["Actions that ran:" if ran else "No action ran.", *_listed("", ran)]
    return "\n".join([*parts, *_listed("Failed:", failed), *_listed("Skipped:", skipped)])


def _listed(heading: str, lines: list[str]) -> list[str]:
    return [*filter(None, [heading]), *(f"- {line}" for line in lines)] if lines else []
