"""Helpers for testing your agents with no model."""

from typing import TYPE_CHECKING

from loopcap import lazy
from loopcap.testing.scripted import ScriptedModel, call

if TYPE_CHECKING:
    from loopcap.testing.replaying import assert_replays
else:
    __getattr__ = lazy.exports(__name__, assert_replays="replaying")  # It loads the ready agents.

__all__ = ["ScriptedModel", "assert_replays", "call"]
