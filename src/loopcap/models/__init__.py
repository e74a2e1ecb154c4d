"""Naming, loading and calling models."""
