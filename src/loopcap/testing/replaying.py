"""Running a recording again, in a scratch database, through the ordinary runtime."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopcap import catalog
from loopcap.agent import Agent
from loopcap.blocking import blocking
from loopcap.errors import UsageError
from loopcap.graphs.program import Program
from loopcap.outcome import Outcome
from loopcap.runtime import runner
from loopcap.store import helpdesk, inbox, threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.records import Spec
from loopcap.store.tickets import id_for
from loopcap.testing.differences import Difference, first_difference
from loopcap.testing.player import Player, Rehearsal, rehearsal, renamed
from loopcap.testing.recording import Decision, Ended, RecordedRun, Recording, Typed, export, load

File = str | os.PathLike[str]


@dataclass
class Replay:
    difference: Difference | None
    outcomes: list[Outcome]
    recording: Recording | None  # of the replay, unless it needed what was never recorded


def assert_replays(
    file: File, agent: Agent | None = None, *, prompts: bool = True
) -> list[Outcome]:
    """Fail at the first difference between a recording and today's agent, or return the outcomes.

    No model is asked and no tool runs. `agent` is by default the one that the recording names.
    With `prompts=False`, the instructions, examples and tool descriptions may have changed.
    """
    __tracebackhide__ = True
    result = replay(load(Path(file)), agent, prompts=prompts)
    if result.difference:
        raise AssertionError(f"{file} does not replay. {result.difference}")
    return result.outcomes


def replay(
    recording: Recording, agent: Agent | str | None, *, prompts: bool, db: str | None = None
) -> Replay:
    """`db` holds what a ready agent reads outside its tools: imported tests or orders."""
    with Database.scratch() as scratch:
        stage = _Stage(scratch, recording.thread_id, _builder(agent, db, scratch))
        for run in recording.runs:
            if not stage.play(run):
                break
        again = export(scratch, recording.thread_id)
        with scratch.read() as connection:
            outcomes = threads.outcomes(connection, threads.all_runs(connection, stage.thread))
    old_ids = {new: old for old, new in stage.ids.items()}
    again = Recording.model_validate(renamed(again.model_dump(), old_ids))
    for old_run, new_run in zip(recording.runs, again.runs, strict=False):
        new_run.agent = old_run.agent
    difference = first_difference(recording, again, prompts=prompts)
    ran_out = any(program.player.ran_out for program in stage.programs.values())
    return Replay(difference, outcomes, None if ran_out else again)


def _builder(
    agent: Agent | str | None, db: str | None, scratch: Database
) -> Callable[[Spec], Program]:
    built: dict[str, Program] = {}

    def build(recorded: Spec) -> Program:
        source = agent if isinstance(agent, str) else recorded.source
        spec = Spec(name=recorded.name, source=source, options=recorded.options, mcp=recorded.mcp)
        if isinstance(agent, Agent):
            return catalog.configure(agent, spec.model_copy(update={"source": None}))
        if source is None:
            raise UsageError(
                "This thread was started from Python, so name its agent: --agent FILE.py:NAME, "
                "or assert_replays(file, agent)."
            )
        if (key := spec.model_dump_json()) not in built:
            built[key] = catalog.build(spec, scratch if catalog.has_own_data(spec) else db)
        return built[key]

    return build


@dataclass
class _Stage:
    """Plays the people on a thread: it sends their messages, decisions and cancels."""

    db: Database
    thread: str
    build: Callable[[Spec], Program]
    ids: dict[str, str] = field(default_factory=dict)
    programs: dict[str, Rehearsal] = field(default_factory=dict)

    def play(self, recorded: RecordedRun) -> bool:
        """Return whether the run came to the recorded end, so that the next can follow."""
        player = Player(recorded, self.ids)
        program = rehearsal(self.build(recorded.agent), player)
        self._operate(recorded)
        run_id = self._send(program, recorded.input, recorded.files, recorded.history)
        if run_id in self.programs:  # Today's agent takes the message as a yes or a no.
            return False
        self.programs[run_id] = program
        self.ids |= {recorded.id: run_id, id_for(recorded.id): id_for(run_id)}
        if not recorded.tape and recorded.ending.status == "cancelled":
            inbox.ask_cancel(self.db, self.thread, run_id)
        if not (recorded.tape or recorded.calls):  # It never started.
            return True
        host = runner.Host(self.db, lambda run: self.programs[run.id])
        while True:
            expected = player.next_ending
            outcome = blocking(runner.advance(host, self.thread, run_id))
            if expected is None or (expected.is_cut and not outcome.pending):
                return True
            player.pass_ending()
            if outcome.status != expected.status or player.ran_out:
                return False
            if not self._intervene(program, run_id):
                return True

    def _send(
        self, program: Rehearsal, text: str, files: Sequence[Any] = (), earlier: Sequence[Any] = ()
    ) -> str:
        run = program.player.recorded
        message = inbox.Message(self.thread, text, run.context, None, run.owner, files, earlier)
        return blocking(program.accept(self.db, message))

    def _intervene(self, program: Rehearsal, run_id: str) -> bool:
        """Do what a person did while the run waited. Return whether it can go on."""
        player = program.player
        for entry in player.recorded.tape[player.position :]:
            if isinstance(entry, Ended) and entry.is_cut:
                blocking(runner.cancel(self.db, self.thread, run_id))
                player.position += 1
            elif isinstance(entry, Decision | Typed):
                player.position += 1
                return self._decide(program, entry, run_id)
            else:
                break
        return False

    def _decide(self, program: Rehearsal, entry: Decision | Typed, run_id: str) -> bool:
        if isinstance(entry, Typed):
            taken_by = self._send(program, entry.text)
            if taken_by != run_id:
                inbox.ask_cancel(self.db, self.thread, taken_by)
            return taken_by == run_id
        verdicts, edits, answers, reasons = renamed(
            [entry.verdicts, entry.edits, entry.answers, entry.reasons], self.ids
        )

        def ids(wanted: str) -> list[str]:
            return [call_id for call_id, verdict in verdicts.items() if verdict == wanted]

        rejected = {call_id: reasons.get(call_id, "") for call_id in ids("reject")}
        given = Decisions(
            ids("approve"), rejected, ids("done"), ids("retry"), edits, answers, entry.by
        )
        try:
            program.decide(self.db, self.thread, given)
        except UsageError:  # Other calls wait, or the edit no longer fits.
            return False
        return True

    def _operate(self, recorded: RecordedRun) -> None:
        """Reply on the thread's ticket and hand it back, if operators had done so by this run."""
        filed = helpdesk.list_tickets(self.db, status=None, limit=len(self.programs) + 1)
        for author, text in recorded.operators if filed else ():
            helpdesk.reply(self.db, filed[0].id, text, author)
        for ticket in filed if recorded.ending.reason != "held" else ():
            helpdesk.hand_back(self.db, ticket.id)
