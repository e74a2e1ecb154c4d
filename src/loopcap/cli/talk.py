"""Talking to an agent from the terminal: one message, or a chat."""

import os
import shlex
import sys
from collections.abc import Callable, Coroutine, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, Unpack

import typer

from loopcap import catalog
from loopcap.agent import Agent, RunOptions
from loopcap.blocking import blocking
from loopcap.cli.output import print_document, print_json, warn
from loopcap.cli.settings import Settings
from loopcap.cli.signals import stop_asked
from loopcap.cli.trace import Show, Trace, summary
from loopcap.errors import UsageError
from loopcap.graphs.program import Program
from loopcap.inputs import message_of
from loopcap.outcome import Outcome, Pending
from loopcap.runtime import foreground
from loopcap.runtime.runner import Host
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.records import RunRecord, new_id
from loopcap.text import call_text, one_line, with_margin

EXIT = {"answered": 0, "failed": 1, "waiting": 3, "stopped": 4, "escalated": 4, "cancelled": 130}
_CHOICES = {
    "approval": {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"},
    "question": {},
    "unknown": {"done": "done", "retry": "retry", "reject": "reject"},
}


@dataclass
class Terminal:
    """Runs messages and decisions on one database, and prints what happens."""

    db: Database
    as_json: bool = False
    program: Program | None = None
    show: Show | None = None
    source: str | None = None  # the agent of runs that were started from Python

    def send(
        self,
        thread_id: str | None,
        text: str,
        context: Mapping[str, Any] | None = None,
        **options: Unpack[RunOptions],
    ) -> Outcome:
        program = self.program
        assert program is not None
        message = message_of(program.identity, text, thread_id, context, **options)
        return self._watch(lambda host: foreground.send(host, program, message))

    def resume(self, thread_id: str, decisions: Decisions) -> Outcome:
        return self._watch(lambda host: foreground.resume(host, thread_id, decisions))

    def finish(self, outcome: Outcome) -> None:
        """Say how to go on, and exit with the outcome's status."""
        command = ["loopcap", "resume", outcome.thread_id]
        if not self.db.is_default:
            command += ["--db", self.db.name]
        for call in outcome.pending:
            flags = dict.fromkeys(_CHOICES[call.kind].values())
            choices = [f"--{flag} {call.id}" for flag in flags]
            warn(f"To decide on {call.tool}, run one of:")
            for choice in choices or (f"--answer {call.id}=TEXT", f"--reject {call.id}"):
                warn(f"  {shlex.join(command)} {choice}")
        raise typer.Exit(EXIT.get(outcome.status, 3))

    def _watch(self, work: Callable[[Host], Coroutine[Any, Any, Outcome]]) -> Outcome:
        # A tool that prints must not spoil the answer on stdout.
        with Trace(self.show) as trace, redirect_stdout(sys.stderr):
            host = Host(self.db, self._resolve, trace, wants_deltas=sys.stderr.isatty())
            try:
                outcome = blocking(work(host))
            except KeyboardInterrupt:
                if trace.outcome is None:
                    raise
                outcome = trace.outcome
        self._report(outcome, trace)
        return outcome

    def _resolve(self, run: RunRecord) -> Program:
        if self.program and (run.spec == self.program.spec or run.spec.source is None):
            return self.program
        spec = run.spec.model_copy(update={"source": self.source or run.spec.source})
        program = catalog.build(spec, self.db)
        if run.spec.is_named and program.identity != run.spec.name:
            raise UsageError(f"This thread belongs to the agent {run.spec.name}. Name that one.")
        program.check()
        self.program = self.program or program
        return program

    def _report(self, outcome: Outcome, trace: Trace) -> None:
        if self.as_json:
            print_json(outcome)
        elif os.path.sameopenfile(1, 2):  # The answer stands among the trace's lines.
            print("Answer:", end=" ", file=sys.stderr, flush=True)
            print_document(with_margin(outcome.answer, "  "))
        else:
            print_document(outcome.answer)
        if outcome.unverified:
            trace.print("Note", f"No source backs: {', '.join(outcome.unverified)}")
        trace.print("Run", summary(outcome))


def talk(
    agent: Agent,
    message: str | None,
    settings: Settings,
    *,
    source: str | None = None,
    context: Mapping[str, Any] | None = None,
    show: Show | None = None,
) -> None:
    """Answer one message and exit with its status, or open a chat if there is none."""
    terminal = terminal_for(agent, settings, source=source, show=show)
    if message is not None:
        options = RunOptions(key=settings.key, owner=settings.owner, files=settings.file or ())
        terminal.finish(terminal.send(settings.thread, message, context, **options))
    elif settings.key or settings.file:
        raise UsageError(
            "--key and --file go with one message. Give the message, or leave them out."
        )
    else:
        thread_id = new_id("t_") if settings.thread is None else settings.thread
        _chat(terminal, thread_id, context, settings.owner)


def terminal_for(
    agent: Agent, settings: Settings, *, source: str | None = None, show: Show | None = None
) -> Terminal:
    program = catalog.configure(agent, settings.spec(source))
    program.check()
    return Terminal(Database.open(settings.db or agent._db), settings.as_json, program, show)


def _chat(
    terminal: Terminal, thread_id: str, context: Mapping[str, Any] | None, owner: str | None
) -> None:
    if sys.stdin.isatty():
        warn(f"Thread {thread_id}. Ctrl-C stops a run; Ctrl-D or `exit` leaves.")
    outcome = None
    while (text := _read("> ")) not in (None, "exit", "quit"):
        try:
            outcome = terminal.send(thread_id, text, context, owner=owner) if text else outcome
            while text and outcome and (decisions := _ask_for_decisions(terminal, outcome)):
                outcome = terminal.resume(thread_id, decisions)
        except UsageError as error:
            warn(f"loopcap: {error}")
        if stop_asked.is_set():
            break
    if outcome and (outcome.pending or not sys.stdin.isatty() or stop_asked.is_set()):
        terminal.finish(outcome)


def _ask_for_decisions(terminal: Terminal, outcome: Outcome) -> Decisions | None:
    assert terminal.program is not None
    if terminal.program.serving.confirms or stop_asked.is_set():
        return None  # The user is a customer: their next message is the yes or no.
    chosen: dict[str, Any] = {}
    for call in outcome.pending:
        if call.kind == "question":
            if (said := _read("Your answer: ")) is None:
                return None
            chosen.setdefault("answers", {})[call.id] = said
        elif verdict := _ask_about(call):
            chosen.setdefault(verdict, []).append(call.id)
        else:
            return None
    return Decisions(**chosen) if chosen else None


def _ask_about(call: Pending) -> str | None:
    named = call_text(call.tool, call.args)
    is_approval = call.kind == "approval"
    question = (
        f"Run {named}? [y/n] " if is_approval else f"Did {named} happen? [done/retry/reject] "
    )
    while (said := _read(question)) is not None:
        if verdict := _CHOICES[call.kind].get(said.lower()):
            return verdict
    return None


def _read(prompt: str) -> str | None:
    if sys.stdin.isatty():
        print(one_line(prompt), end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.strip() if line else None
