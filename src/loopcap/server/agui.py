"""A run in the words of AG-UI (https://docs.ag-ui.com), and its answers to interrupts in ours."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui import core as ag

from loopcap.errors import UsageError
from loopcap.events import Event, ModelCalled, RunStarted, TextDelta, ToolCalled, ToolFinished
from loopcap.outcome import Pending
from loopcap.server.views import CustomerRun, Question, Run, question_in
from loopcap.store.decisions import Decisions
from loopcap.store.records import new_id
from loopcap.text import brief, call_text

_APPROVAL = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}
_UNKNOWN = {
    "type": "object",
    "properties": {"decision": {"enum": ["done", "retry", "reject"]}},
    "required": ["decision"],
}
_QUESTION = {"type": "object", "properties": {"answer": {}}, "required": ["answer"]}


class Translator:
    def __init__(self, thread_id: str, run_id: str) -> None:
        self._thread_id, self._run_id = thread_id, run_id
        self._message_id: str | None = None  # of the text message that is open
        self._draft = ""

    def started(self) -> ag.BaseEvent:
        return ag.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id)

    def step(self, event: Event) -> Iterator[ag.BaseEvent]:
        match event:
            case TextDelta():
                yield from self._write(event.text)
            case RunStarted() | ModelCalled():
                pass  # A model's call is stored with its reply, so it can come after its draft.
            case ToolCalled(id=call_id):
                yield from self._close()
                yield ag.ToolCallStartEvent(tool_call_id=call_id, tool_call_name=event.tool)
                yield ag.ToolCallArgsEvent(tool_call_id=call_id, delta=json.dumps(event.args))
                yield ag.ToolCallEndEvent(tool_call_id=call_id)
            case ToolFinished(id=call_id):
                yield ag.ToolCallResultEvent(
                    message_id=new_id("m_"), tool_call_id=call_id, content=event.preview
                )
            case _:
                yield from self._close()
                yield ag.CustomEvent(name=f"loopcap.{event.type}", value=event.model_dump())

    def answer(self, run: Run | CustomerRun) -> Iterator[ag.BaseEvent]:
        """Complete the draft if the answer starts with it. If not, it is a message of its own."""
        draft = self._draft.lstrip()
        if run.answer != draft.rstrip():
            if not run.answer.startswith(draft):
                yield from self._close()
            yield from self._write(run.answer.removeprefix(draft))
        yield from self._close()

    def finished(self, run: Run | CustomerRun) -> ag.BaseEvent:
        # An end user only answers questions. Their yes or no is their next message.
        pending = run.pending if isinstance(run, Run) else run.questions
        outcome: Any = ag.RunFinishedSuccessOutcome()
        if pending:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=list(map(_interrupt, pending)))
        elif run.status == "cancelled":
            outcome = ag.RunFinishedCancelledOutcome()
        elif run.status == "failed":
            return ag.RunErrorEvent(message=run.answer, code=getattr(run, "reason", None))
        return ag.RunFinishedEvent(
            thread_id=self._thread_id,
            run_id=self._run_id,
            outcome=outcome,
            result=run.model_dump(mode="json"),
        )

    def _write(self, text: str) -> Iterator[ag.BaseEvent]:
        if self._message_id is None:
            self._message_id = new_id("m_")
            yield ag.TextMessageStartEvent(message_id=self._message_id, role="assistant")
        self._draft += text
        if text:
            yield ag.TextMessageContentEvent(message_id=self._message_id, delta=text)

    def _close(self) -> Iterator[ag.BaseEvent]:
        if self._message_id is not None:
            yield ag.TextMessageEndEvent(message_id=self._message_id)
        self._message_id, self._draft = None, ""


def decisions_in(resume: Sequence[ag.ResumeEntry]) -> Decisions:
    """Only a plain yes approves. An answer that says nothing is refused."""
    named: dict[str, list[str]] = {"approve": [], "done": [], "retry": []}
    reject, edit, answers = {}, {}, {}
    for entry in resume:
        call_id = entry.interrupt_id
        match {"approved": False} if entry.status == "cancelled" else entry.payload:
            case {"approved": False, **rest} | {"decision": "reject", **rest}:
                reject[call_id] = str(rest.get("reason") or "")
            case {"answer": answer}:
                answers[call_id] = answer
            case {"approved": True, "editedArgs": dict(args)}:
                edit[call_id] = args
            case {"approved": True, **rest} if rest.get("editedArgs") is None:
                named["approve"].append(call_id)
            case {"decision": "done" | "retry" as decision}:
                named[decision].append(call_id)
            case _:
                raise UsageError(
                    f"The payload for {brief(call_id, 60)} must fit its `responseSchema`: "
                    '{"approved": true}, say, {"answer": "M"} or {"decision": "done"}.'
                )
    return Decisions(named["approve"], reject, named["done"], named["retry"], edit, answers)


def _interrupt(call: Pending | Question) -> ag.Interrupt:
    if isinstance(call, Question) or call.kind == "question":
        asked = call.text if isinstance(call, Question) else question_in(call.args)
        return ag.Interrupt(
            id=call.id,
            reason="input_required",
            message=asked,
            response_schema=_QUESTION,
            metadata={"tool": call.tool, "args": call.args} if isinstance(call, Pending) else None,
        )
    named, is_approval = call_text(call.tool, call.args), call.kind == "approval"
    return ag.Interrupt(
        id=call.id,
        tool_call_id=call.id,
        reason="tool_call" if is_approval else "loopcap:unknown",
        message=f"Run {named}?" if is_approval else f"Did {named} happen?",
        response_schema=_APPROVAL if is_approval else _UNKNOWN,
        metadata={"tool": call.tool, "args": call.args},
    )
