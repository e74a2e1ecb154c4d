"""Hooks: what one receives, and how a list of them is called.

A hook is any object with some of these methods, sync or async:

    on_message(ctx, text)                      returns the text to store, or None to keep it
    wrap_model_call(ctx, request, call_next)   returns the model's reply
    wrap_tool_call(ctx, call, call_next)       returns the call's result
    review_answer(ctx, answer)                 returns the answer, or raises Retry(reason)
    check_message(text)                        raises UsageError to refuse it before it is stored

`call_next` leads into the guards, so no hook can get round the budget, an approval or the ledger.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

from langchain_core.messages import BaseMessage

from loopcap.blocking import (
    OutOfTimeError,
    call_user,
    in_daemon_thread,
    is_ours,
    on_loop,
    uninterrupted,
    within,
)
from loopcap.budget import Budget
from loopcap.errors import UsageError
from loopcap.events import Notice
from loopcap.models.examples import Example
from loopcap.models.profile import Profile
from loopcap.notes import conversation, request_index
from loopcap.outcome import Evidence, Pending, Step, Usage
from loopcap.runtime.run import Run, StopRun, running
from loopcap.store import history
from loopcap.store.database import Database
from loopcap.store.records import Call
from loopcap.text import storable

T = TypeVar("T")
Method = Callable[..., Any]
Handler = Callable[[Any], Coroutine[Any, Any, Any]]

METHODS = ("check_message", "on_message", "wrap_model_call", "wrap_tool_call", "review_answer")
_GRACE_SECONDS = 1.0  # for a hook to pass on what its `call_next` gave at the deadline


@dataclass
class ModelRequest:
    """What the model is about to be asked. Change it, or pass on `dataclasses.replace` of it."""

    instructions: str
    messages: Sequence[BaseMessage]
    tools: list[dict[str, Any]] = field(default_factory=list)  # as chat completions lists them
    pager: dict[str, Any] | None = None  # a tool to add once a result is shown only in part
    examples: Sequence[Example] = ()
    options: dict[str, Any] = field(default_factory=dict)  # for loopcap's own models only
    streams: bool = False  # whether a listener may see the text as it is written


@dataclass
class ToolCall:
    """A call that is about to run. Other `args` are checked and approved like the model's."""

    id: str
    tool: str
    args: dict[str, Any]
    read_only: bool


@dataclass(eq=False)
class RunContext:
    """What hooks, callable instructions and `when` know of the run."""

    _run: Run = field(repr=False)
    agent: str  # its name, which differs in a sub-agent
    deps: Any = field(repr=False)
    profile: Profile
    instructions: str = ""
    messages: Sequence[BaseMessage] = ()  # the conversation so far, before any hook changed it
    pending: Sequence[Pending] = ()  # in `on_message`, the calls that the thread waits on
    unverified: list[str] = field(default_factory=list)  # `review_answer` may add to these
    output: Any = None  # and set this, on an agent without an `output_type`
    footnotes: list[str] = field(default_factory=list)  # lines to add once all reviews are done
    vouched: list[str] = field(default_factory=list)  # text whose figures a hook has checked
    confirmed: bool | None = None  # `on_message` sets it if the text is a yes or no to `pending`
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop, repr=False)

    @property
    def context(self) -> Mapping[str, Any]:
        return self._run.context

    @property
    def thread_id(self) -> str:
        return self._run.thread_id

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def owner(self) -> str | None:
        return self._run.owner

    @property
    def budget(self) -> Budget:
        return self._run.budget

    @property
    def usage(self) -> Usage:
        return self._run.usage.model_copy()

    @property
    def evidence(self) -> list[Evidence]:
        """The calls of this run that have run, those of sub-agents too."""
        return [call.evidence() for call in list(self._run.ledger.values()) if call.ran]

    @property
    def conversation(self) -> list[BaseMessage]:
        """The user's messages and the answers to them, up to the one that is being answered."""
        return conversation(self.messages[: request_index(self.messages) + 1])

    def show_plan(self, steps: Iterable[Step]) -> None:
        """Set the outcome's `plan`, for a hook that chooses the calls itself."""
        self._run.progress.plan = list(steps)

    @property
    def db(self) -> Database | None:
        """Where the run is stored: a scratch database in an eval, and none in a plain graph."""
        return self._run.journal.lease.db if self._run.journal else None

    async def call(self, function: Callable[..., T], /, *args: Any, seconds: float) -> T:
        """Call a function that may hang, off the event loop. Raise TimeoutError if it does."""
        async with asyncio.timeout(seconds):
            return await in_daemon_thread(function, *args)

    def state(self, kind: type[T]) -> T:
        """Return the run's instance of a dataclass or pydantic model. It is stored with the run."""
        return self._run.state(kind)

    def notice(self, text: str) -> None:
        """Add a line to the run's trace."""
        emit = partial(self._run.emit, Notice(text=storable(text)))
        if asyncio._get_running_loop() is self._loop:
            emit()
        else:  # Listeners are called on the run's own loop.
            self._loop.call_soon_threadsafe(emit)

    def stop(self, reason: str, detail: str = "") -> NoReturn:
        """End the run as `stopped`, or as `escalated` if the agent escalates."""
        raise StopRun(reason, detail)

    async def result_of(self, call_id: str) -> str | None:
        """Return the whole result of any call on this thread. `messages` may hold only a part."""

        def stored() -> Call | None:
            if self._run.journal is None:
                return None
            with self._run.journal.lease.db.read() as connection:
                return history.find_call(connection, self.thread_id, call_id)

        if call := self._run.ledger.get(call_id) or await uninterrupted(stored):
            return call.result
        return next((m.text for m in self.messages if vars(m).get("tool_call_id") == call_id), None)


def checked(hook: object) -> object:
    """Refuse a hook that would never be called."""
    if isinstance(hook, type):
        raise UsageError(f"The hook {hook.__name__} is a class. Give an instance of it.")
    for name in dir(hook):
        meant = get_close_matches(name, METHODS, 1, 0.92)
        if meant and not name.startswith("_") and not hasattr(hook, meant[0]):
            raise UsageError(f"The hook {type(hook).__name__} has {name}. Name it {meant[0]}.")
    if not methods([hook], *METHODS):
        raise UsageError(f"{hook!r} is not a hook. Give it one of: {', '.join(METHODS)}.")
    return hook


def methods(hooks: Sequence[object], *names: str) -> list[Method]:
    return [method for hook in hooks for name in names if (method := getattr(hook, name, None))]


def wrappers_only(hooks: Iterable[object]) -> list[object]:
    """Return the parts of hooks that hold inside a sub-agent or a step of a plan."""
    names = ("wrap_model_call", "wrap_tool_call", "hidden_tools", "is_default")
    return [SimpleNamespace(**{n: getattr(h, n) for n in names if hasattr(h, n)}) for h in hooks]


async def wrap(ctx: RunContext, wrappers: Sequence[Method], handler: Handler, value: Any) -> Any:
    """Call `handler` through the wrappers, of which the first is the outermost."""
    if not wrappers:
        return await handler(value)
    inner = partial(wrap, ctx, wrappers[1:], handler)
    if is_ours(wrappers[0]):
        return await wrappers[0](ctx, value, inner)
    run, call_next = ctx._run, _CallNext(ctx._run, inner, value)
    try:
        with running(None):
            work = call_user(wrappers[0], ctx, value, call_next)
            return await within(lambda: run.seconds_left + _GRACE_SECONDS, work)
    except OutOfTimeError:
        raise StopRun("time") from None
    finally:
        await call_next.close()


class _CallNext:
    """Leads from a hook's thread or event loop back to the run's, until the hook has returned."""

    def __init__(self, run: Run, inner: Handler, value: Any) -> None:
        self._run, self._inner, self._value = run, inner, value
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    def __call__(self, value: Any = None) -> Any | Awaitable[Any]:
        work = self._call(self._value if value is None else value)
        if asyncio._get_running_loop():
            return on_loop(self._loop, work)
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _call(self, value: Any) -> Any:
        if self._is_closed:
            raise StopRun("time")
        with running(self._run):
            task = asyncio.create_task(self._inner(value))
        self._tasks.add(task)
        return await task

    async def close(self) -> None:
        self._is_closed = True
        if unfinished := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(unfinished)
