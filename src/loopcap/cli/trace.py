"""The live trace on stderr."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from loopcap import events
from loopcap.outcome import Outcome, Step
from loopcap.text import brief, call_text, count, one_line, with_margin

if TYPE_CHECKING:
    from rich.status import Status

Line = tuple[str, str]  # a label and its text
Show = Callable[[str, str], str]  # a tool's name and the start of its result, to one line
_STYLES = {"Action": "cyan", "Observation": "green", "Error": "red", "Note": "yellow"}


def lines_of(event: events.Event, show: Show | None = None) -> list[Line]:
    match event:
        case events.NodeStarted():
            return [("Node", event.node or "")]
        case events.Thought():
            return [("Thought", event.text)]
        case events.ToolCalled():
            return [("Action", brief(call_text(event.tool, event.args), 400))]
        case events.ToolFinished(ok=True):
            return [
                (
                    "Observation",
                    brief(show(event.tool, event.preview) if show else event.preview, 400),
                )
            ]
        case events.ToolFinished():
            return [("Error", brief(event.preview.removeprefix("Error: "), 400))]
        case events.PlanMade():
            return [("Plan", "".join(f"\n{s.number}. {one_line(s.text)}" for s in event.steps))]
        case events.StepFinished():
            return [_step_line(event.step, show)]
        case events.Notice():
            return [("Note", event.text)]
    return []


def format_line(label: str, text: str) -> str:
    """Write an entry of the trace. Only its label stands at the start of a line."""
    line = f"{label}: {text}"
    return with_margin(line, "  ") if label == "Plan" else with_margin(line)


def _step_line(step: Step, show: Show | None) -> Line:
    tool = None if step.for_each or step.status == "skipped" else step.tool
    result = show(tool, step.result or "") if show and tool else step.result
    return f"Step {step.number} {step.status}", brief(result or "", 400)


def summary(outcome: Outcome) -> str:
    used = outcome.usage
    parts = [
        outcome.status + (f" ({outcome.reason})" if outcome.reason else ""),
        count(used.cycles, "cycle"),
        count(used.tool_calls, "tool call"),
        count(used.input_tokens + used.output_tokens, "token"),
        *([f"${used.cost_usd:.4f}"] if used.cost_usd else []),
        f"{used.seconds:.1f} s",
        f"thread {outcome.thread_id}",
    ]
    return ", ".join(parts)


class Trace:
    """Prints events as they come. On a terminal, a spinner shows that work goes on."""

    def __init__(self, show: Show | None = None) -> None:
        self.show = show
        self.outcome: Outcome | None = None
        self._model = ""
        self._draft = ""
        self._drawn_at = 0.0
        self._status: Status | None = None

    def __enter__(self) -> "Trace":
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True, highlight=False).status("")
        return self

    def __exit__(self, *_: object) -> None:
        if self._status:
            self._status.stop()

    def __call__(self, event: events.Event) -> None:
        for line in lines_of(event, self.show):
            self.print(*line)
        match event:
            case events.ModelCalled():
                if event.model != self._model:
                    self.print("Model", event.model)
                self._model, self._draft = event.model, ""
                self._spin(f"Thinking (cycle {event.cycle})")
            case events.TextDelta():
                self._draft += event.text
                if time.monotonic() - self._drawn_at > 0.05:
                    self._spin(self._draft[-600:])
            case events.ToolCalled():
                self._spin(f"Running {event.tool}")
            case events.ToolFinished() if self._status:
                self._status.stop()  # Loading a model draws a progress bar of its own.
            case events.RunEnded():
                self.outcome = event.outcome

    def print(self, label: str, text: str) -> None:
        if self._status is None:
            print(format_line(label, text), file=sys.stderr, flush=True)
            return
        from rich.text import Text

        line = Text(format_line(label, text))
        line.stylize(_STYLES.get(label, "bold"), 0, len(label) + 1)
        self._status.console.print(line, soft_wrap=True)

    def _spin(self, text: str) -> None:
        if self._status:
            from rich.text import Text

            self._status.update(Text(with_margin(text), "dim"))
            self._status.start()
            self._drawn_at = time.monotonic()
