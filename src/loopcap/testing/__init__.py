"""Helpers for testing your agents: scripted models, replay and evals."""

from typing import TYPE_CHECKING

from loopcap import lazy
from loopcap.testing.scripted import ScriptedModel, call

if TYPE_CHECKING:
    from loopcap.evals.cases import load_cases
    from loopcap.evals.report import Report
    from loopcap.evals.running import evaluate
    from loopcap.testing.replaying import assert_replays
else:
    __getattr__ = lazy.exports(
        "loopcap",
        Report="evals.report",
        assert_replays="testing.replaying",
        evaluate="evals.running",
        load_cases="evals.cases",
    )

__all__ = ["Report", "ScriptedModel", "assert_replays", "call", "evaluate", "load_cases"]
