"""Helpers for testing your agents with no model."""

from typing import TYPE_CHECKING

from loopcap.testing.scripted import ScriptedModel, call

if TYPE_CHECKING:
    from loopcap.testing.replaying import assert_replays
else:

    def __getattr__(name: str) -> object:
        if name != "assert_replays":
            raise AttributeError(f"module 'loopcap.testing' has no attribute {name!r}")
        from loopcap.testing.replaying import assert_replays  # It loads the ready agents.

        return assert_replays


__all__ = ["ScriptedModel", "assert_replays", "call"]
