"""One try of a case: playing its user, and keeping what happened."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from loopcap import events
from loopcap.errors import UsageError
from loopcap.evals.cases import Case, Turn
from loopcap.evals.scoring import Judgement, Verdict, judge
from loopcap.evals.stand_ins import Recorder, tools_of, with_stand_ins
from loopcap.graphs.program import Program
from loopcap.inputs import message_of
from loopcap.outcome import Outcome, Usage
from loopcap.runtime import foreground
from loopcap.runtime.runner import Host
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.inbox import Message
from loopcap.store.records import new_id
from loopcap.text import brief, call_text
from loopcap.tools.tool import intercept

_LINE_CHARS = 1000


class Trial(BaseModel):
    """How one try of a case went."""

    case: str
    verdict: Verdict
    problems: list[str] = []
    wrong_actions: list[str] = []
    scores: dict[str, float] = {}
    usage: Usage = Usage()
    trace: list[str] = []
    outcomes: list[Outcome] = []  # one for each turn

    @property
    def is_right(self) -> bool:
        return self.verdict == "right"


async def play(case: Case, program: Program, scratch: Database, live: Collection[str]) -> Trial:
    user = _User(case, program, scratch, live)
    outcomes: list[Outcome] = []
    judged: list[Judgement] = []
    for turn in case.turns:
        replies = list(turn.replies)
        try:
            outcomes.append(await user.send(turn, replies))
        except UsageError as error:
            judged.append(Judgement("error", [f"The message was refused. {error}"], [], {}))
        else:
            calls = list(user.recorder.calls.values())
            judged.append(await judge(case, turn, user.typed(outcomes[-1]), calls, len(replies)))
        if judged[-1].verdict == "error":
            break
    misses = [each.verdict for each in judged if each.verdict != "right"]
    return Trial(
        case=case.name,
        verdict="wrong_action" if "wrong_action" in misses else next(iter(misses), "right"),
        problems=[
            f"Turn {number}: {problem}" if len(case.turns) > 1 else problem
            for number, each in enumerate(judged, 1)
            for problem in each.problems
        ],
        wrong_actions=[action for each in judged for action in each.wrong_actions],
        scores={name: score for each in judged for name, score in each.scores.items()},
        # A typed yes goes on with the run before it, whose usage must count once.
        usage=total([*{outcome.run_id: outcome.usage for outcome in outcomes}.values()]),
        trace=user.trace,
        outcomes=outcomes,
    )


def total(usages: Collection[Usage]) -> Usage:
    """Add usages up. The cost is unknown if that of any model call is."""
    sums: dict[str, Any] = {
        name: sum(getattr(usage, name) or 0 for usage in usages) for name in Usage.model_fields
    }
    if any(usage.cost_usd is None and usage.cycles for usage in usages):
        sums["cost_usd"] = None
    return Usage(**sums)


def message_for(case: Case, turn: Turn, thread_id: str) -> Message:
    return message_of(
        None,
        turn.message,
        thread_id,
        case.context,
        owner=case.owner,
        history=case.history if turn is case.turns[0] else (),
        files=[case.folder / Path(file).expanduser() for file in turn.files],
    )


class _User:
    """Sends a case's messages, and decides what waits for a person as the case says."""

    def __init__(self, case: Case, program: Program, db: Database, live: Collection[str]) -> None:
        self.case, self.thread_id = case, new_id("t_")
        self.recorder = Recorder(tools_of(program), live, case.turns[0])
        self.program = with_stand_ins(program, self.recorder)
        self.host = Host(db, lambda _: self.program, self._watch, outputs={})
        self.trace: list[str] = []
        self._calls: dict[str, tuple[str, int]] = {}  # each with its place in the trace

    async def send(self, turn: Turn, replies: list[str]) -> Outcome:
        self.recorder.begin(turn)
        self._note("User", turn.message)
        message = message_for(self.case, turn, self.thread_id)
        # This catches actions that no swap reaches, as of an agent that a tool runs by itself.
        token = intercept.set(self.recorder.play)
        try:
            outcome = await foreground.send(self.host, self.program, message)
            while (decisions := self._decide(outcome, replies)).by_id():
                outcome = await foreground.resume(self.host, self.thread_id, decisions)
        finally:
            intercept.reset(token)
        self.recorder.add_unseen(outcome.evidence)
        self._note("Answer" if outcome.status == "answered" else outcome.status, outcome.answer)
        return outcome

    def typed(self, outcome: Outcome) -> Outcome:
        output = (self.host.outputs or {}).get(outcome.run_id, outcome.output)
        return outcome.model_copy(deep=True).model_copy(update={"output": output})

    def _decide(self, outcome: Outcome, replies: list[str]) -> Decisions:
        decided: dict[str, list[str]] = {"given": [], "refused": [], "open": []}
        answers = {}
        for pending in outcome.pending if outcome.status == "waiting" else ():
            if pending.kind == "approval":
                decided[approval := self.recorder.decide(pending)].append(pending.id)
                self._note("Approval", f"{approval} for {pending.tool}")
            elif pending.kind == "question" and replies:
                answers[pending.id] = replies.pop(0)
                self._note("Question", str(pending.args.get("question")))
                self._note("Reply", answers[pending.id])
        return Decisions(decided["given"], decided["refused"], answers=answers, by="eval")

    def _watch(self, event: events.Event) -> None:
        match event:
            case events.Thought():
                self._note("Thought", event.text)
            case events.Notice():
                self._note("Note", event.text)
            case events.ToolCalled():
                self._note("Call", call := call_text(event.tool, event.args))
                self._calls[event.id] = call, len(self.trace)
            case events.ToolFinished():  # Calls that run together finish in any order.
                call, place = self._calls.get(event.id, (event.tool, 0))
                is_apart = place != len(self.trace)
                self._note("Result", f"{brief(call, 200)} gave " * is_apart + event.preview)
            case events.PlanMade():
                self._note("Plan", " ".join(f"{step.number}. {step.text}" for step in event.steps))

    def _note(self, label: str, text: str) -> None:
        self.trace.append(f"{label.capitalize()}: {brief(text, _LINE_CHARS)}")
