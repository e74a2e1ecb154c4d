"""Advancing a thread: the run in progress, its endings, and escalation."""
