"""Helpers for testing your agents with no model."""

from loopcap.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
