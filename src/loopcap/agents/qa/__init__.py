"""Flaky or broken? Code reads the reports and gives the verdicts; the agent asks it.

readers/ -> batch (files become runs) -> store -> history -> rules -> triage
-> query, quarantine -> render, answers -> tools -> questions, hook -> agent
"""
