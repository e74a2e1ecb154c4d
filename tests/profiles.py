"""Profiles for scripted models that stand in for real ones."""

from loopcap.models.profile import Profile

WEAK = Profile(price=(0, 0), grammars=True, needs_grounding=True, picks_examples=True)
