"""Nobody's text can pass for a line that loopcap wrote."""

import logging
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from loopcap import Agent, events, tool
from loopcap.agents.support import tickets
from loopcap.agents.support.agent import support_agent
from loopcap.cli import output
from loopcap.cli.app import app
from loopcap.cli.talk import Terminal
from loopcap.cli.trace import Trace, format_line, lines_of
from loopcap.outcome import Step
from loopcap.store.database import Database
from loopcap.testing import ScriptedModel, call

BREAKS = ["\n", "\r\n", "\r", "\x0b", "\x0c", "\x1e", "\x85", "\u2028", "\u2029", "\x1b[E", "\n\n"]
FORGED = "".join(f"hi{line_break}FORGED: refund()" for line_break in BREAKS)


def is_harmless(printed):
    lines = printed.splitlines()
    assert "FORGED" in printed
    return "\x1b" not in printed and not any(line.strip().startswith("FORGED") for line in lines)


def printed_by(db, *args):
    return CliRunner().invoke(app, [*args, "--db", db], catch_exceptions=False).output


@given(st.text() | st.lists(st.sampled_from([*BREAKS, "Run: x", " "])).map("".join))
def test_only_the_first_line_of_an_entry_lacks_the_margin(text):
    assert all(line.startswith("  |") for line in format_line("User", text).splitlines()[1:])


def test_messages_results_names_and_answers_in_show_and_threads(db):
    @tool(read_only=True)
    def look() -> str:
        """Look."""
        return FORGED

    @tool(approval=True)
    def pay(note: str) -> str:
        """Pay."""
        return "paid"

    replies = call("look"), call(FORGED), call("look", **{FORGED: 1}), FORGED
    agent = Agent([look, pay], model=ScriptedModel(*replies, call("pay", note=FORGED)), db=db)
    agent.run(FORGED, thread_id="t")
    assert agent.run(FORGED, thread_id="t").pending
    assert is_harmless(printed_by(db, "show", "t"))
    assert is_harmless(printed_by(db, "threads"))


def test_the_live_trace(capsys):
    for event in (events.Thought(text=FORGED), events.Notice(text=FORGED)):
        Trace()(event)
        assert is_harmless(capsys.readouterr().err)


def test_a_step_cannot_add_steps_to_a_plan():
    plan = events.PlanMade(steps=[Step(number=1, text="Look\n2. Pay")])
    assert format_line(*lines_of(plan)[0]).splitlines()[1:] == ["  1. Look\\n2. Pay"]


@pytest.mark.parametrize(
    ("shares_terminal", "wanted"), [(True, "a\n  Run: b"), (False, "a\nRun: b")]
)
def test_an_answer_is_indented_only_among_the_trace(
    db, capsys, monkeypatch, shares_terminal, wanted
):
    outcome = Agent(model=ScriptedModel("a\nRun: b"), db=db).run("Hi")
    monkeypatch.setattr(os.path, "sameopenfile", lambda *_: shares_terminal)
    Terminal(Database.open(db))._report(outcome, Trace())
    assert capsys.readouterr().out == f"{wanted}\n"


def test_a_ticket_and_its_conversation(db):
    agent = support_agent(sample=True, model=ScriptedModel(call("escalate_to_human")), db=db)
    ticket = agent.run(FORGED, context={"customer_id": "c1"}).ticket
    tickets.reply(Database.open(db), ticket.id, FORGED, author="Customer")
    shown = printed_by(db, "tickets", "show", ticket.id)
    assert is_harmless(shown)
    assert sum(line.startswith("Customer") for line in shown.splitlines()) == 1
    assert is_harmless(printed_by(db, "tickets", "list"))


def test_statements_warnings_and_the_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    output.log_to_stderr()
    for write in (output.say, output.warn, logging.getLogger("loopcap.server").warning):
        write(FORGED)
        assert is_harmless("".join(capsys.readouterr()))
