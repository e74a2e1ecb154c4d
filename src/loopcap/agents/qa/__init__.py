"""Flaky or broken? Code reads the reports and gives the verdicts; the agent explains them.

readers/ -> batch (files become runs) -> store -> history -> rules -> triage
-> query, quarantine -> render, agent
"""
