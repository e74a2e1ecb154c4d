"""Passing a message through the `on_message` hooks before it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import message_to_dict, messages_from_dict

from loopcap import hooks
from loopcap.blocking import uninterrupted
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.graphs.loop import Loop
from loopcap.graphs.transcript import with_text
from loopcap.hooks import RunContext
from loopcap.outcome import Pending
from loopcap.runtime.run import Run, StopRun
from loopcap.store import decisions, inbox, threads
from loopcap.store.database import Database
from loopcap.store.inbox import Confirms, Message
from loopcap.store.records import Call, Progress, Spec
from loopcap.text import redact, storable

WITHHELD = "(withheld by a hook)"


@dataclass
class ScreenedTask:
    text: str | None = None


async def screened(
    loop: Loop, db: Database, message: Message, spec: Spec
) -> tuple[Message, Progress | None, Confirms | None]:
    """Return the message to store, the progress that its run starts with, and a judge of
    whether it is a yes or a no. If a hook fails, its run fails and the text is not stored."""
    if not hooks.methods(loop.hooks, "on_message"):
        return message, None, None
    run = Run(Budget(**spec.budget), context=message.context, id=message.run_id)
    run.thread_id, run.owner = message.thread_id, message.owner
    ctx = RunContext(run, loop.name, loop.deps, loop.model.profile)
    try:
        given = [await _earlier(loop, ctx, earlier) for earlier in message.history]
        ctx.pending = await uninterrupted(_pending, db, message, spec)
        text = await _through_hooks(loop, ctx, message.text)
        message = replace(message, text=text, history=given)
    except (Exception, StopRun) as error:
        if isinstance(error, UsageError):
            raise
        # An exception's own text could quote what was to be hidden.
        failure = StopRun("error", f"on_message raised {redact(type(error).__name__)}.")
        stop = error if isinstance(error, StopRun) else failure
        run.progress.stop, run.progress.detail = stop.reason, stop.detail
        message = replace(message, text=WITHHELD, history=(), files=())
        return message, Progress(**run.snapshot()), None

    def as_the_hook_said(_: str, waiting: Sequence[Call]) -> bool | None:
        return ctx.confirmed if [call.pending() for call in waiting] == ctx.pending else None

    judge = None if ctx.confirmed is None else as_the_hook_said
    return message, Progress(**run.snapshot()), judge


async def screened_task(loop: Loop, run: Run, task: str) -> str:
    if not hooks.methods(loop.hooks, "on_message"):
        return task
    state = run.state(ScreenedTask)
    if state.text is None:
        state.text = await _through_hooks(loop, await loop.context(run, ()), task)
    return state.text


async def _through_hooks(loop: Loop, ctx: RunContext, text: str) -> str:
    for on_message in hooks.methods(loop.hooks, "on_message"):
        said = await ctx._run.call(on_message, ctx, text)
        if said is not None and not (isinstance(said, str) and said.strip()):
            raise UsageError(f"on_message returned {said!r:.40}. Return the text, or None.")
        text = text if said is None else storable(said)
    return text


async def _earlier(loop: Loop, ctx: RunContext, given: dict[str, Any]) -> dict[str, Any]:
    (message,) = messages_from_dict([given])
    if message.type != "human" or not message.text:
        return given
    return message_to_dict(with_text(message, await _through_hooks(loop, ctx, message.text)))


def _pending(db: Database, message: Message, spec: Spec) -> list[Pending]:
    with db.read() as connection:
        if (thread := threads.find(connection, message.thread_id)) is None:
            return []
        inbox.check_access(thread, message.owner, spec.identity)
        _, ledger = decisions.waiting_run(connection, message.thread_id)
    return [call.pending() for call in ledger.values() if call.waits]
