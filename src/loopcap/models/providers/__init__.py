"""Hosted models, by name."""
