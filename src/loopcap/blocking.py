"""Crossing between sync and async code, and keeping users' code off the runtime's loop."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

from loopcap.errors import LockedError

P = ParamSpec("P")
T = TypeVar("T")
_Jobs = SimpleQueue[Callable[[], None]]
_CANCELLING_SECONDS = 3.0
_UNWINDING_SECONDS = 0.25
# While this is true, the store raises LockedError at once, for the caller to try again.
caller_retries = contextvars.ContextVar("loopcap_caller_retries", default=False)
# Where users' coroutines run, if not on the loop that we keep for them.
users_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "loopcap_users_loop", default=None
)

_PACKAGE = str(Path(__file__).parent) + os.sep
_starting: dict[int, threading.Lock] = {}  # by process, because a fork may find it locked
_own_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


class Signal(BaseException):
    """The runtime's own control flow. No `except Exception` in a user's code can swallow it."""


class OutOfTimeError(TimeoutError):
    """The time limit was ours, and not one inside the work."""


class _DaemonThreads(ThreadPoolExecutor):
    """Sync code that hangs must keep neither other runs from a thread, nor the process alive."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return _in_thread(partial(fn, *args, **kwargs))


def _loop(name: str, process: int) -> asyncio.AbstractEventLoop:
    # Threads that ask at once must get the same one, which `cache` alone does not promise.
    with _starting.setdefault(process, threading.Lock()):
        return _started_loop(name, process)


@cache
def _started_loop(name: str, _process: int) -> asyncio.AbstractEventLoop:
    # Users' code gets the usual kind of loop, which some of their libraries patch.
    loop = new_own_loop() if name == "loopcap" else asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())

    def serve() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # One task must not strand the others.
                loop.run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    return loop


def new_own_loop() -> asyncio.AbstractEventLoop:
    """Make a loop for loopcap's own code. uvloop takes a tenth off the CPU of a step."""
    try:
        import uvloop
    except ImportError:  # Windows, or the slim install
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def claim_loop() -> None:
    """Say that no user's object is bound to the running loop, so their coroutines can run on
    another, where one that blocks stops neither deadlines nor requests."""
    _own_loops.add(asyncio.get_running_loop())


def spare_loop() -> asyncio.AbstractEventLoop:
    """Return a loop for users' coroutines while their usual one is blocked, waiting for them."""
    return _loop("loopcap-spare", os.getpid())


async def on_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """Do work on a loop that no user's code can block. Their coroutines still run on this one."""
    if (here := asyncio.get_running_loop()) in _own_loops:
        return await work
    loop, ended = _loop("loopcap", os.getpid()), Future[asyncio.Task[T]]()
    cancel = _start(loop, work, ended, here)
    waiting = asyncio.wrap_future(ended)
    try:
        return (await asyncio.shield(waiting)).result()
    except asyncio.CancelledError:
        cancel()
        await waiting
        raise


@cache
def _store_threads(_process: int) -> ThreadPoolExecutor:
    # Not the loop's own executor, which slow sync models and hooks can fill.
    return ThreadPoolExecutor(8, thread_name_prefix="loopcap-store")


@cache
def _idle_threads(_process: int) -> list[_Jobs]:
    # Not a ThreadPoolExecutor, whose threads are joined at exit.
    return []


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from sync code, even in a notebook. Ctrl-C cancels it cleanly."""
    if threading.current_thread().name in ("loopcap", "loopcap-user", "loopcap-spare"):
        # An async tool made a blocking call, so a shared loop is the one waiting.
        return _in_thread(partial(asyncio.run, work)).result()
    ended: Future[asyncio.Task[T]] = Future()
    cancel = _start(_loop("loopcap", os.getpid()), work, ended, None)
    try:
        while not ended.done():
            # Windows notices Ctrl-C only between waits.
            with suppress(TimeoutError):
                ended.result(timeout=0.5)
    except BaseException:
        cancel()
        ended.result()
        raise
    return ended.result().result()


def _start(
    loop: asyncio.AbstractEventLoop,
    work: Coroutine[Any, Any, T],
    ended: Future[asyncio.Task[T]],
    for_users: asyncio.AbstractEventLoop | None,
) -> Callable[[], object]:
    """Begin work on a loop of ours, and return a function that cancels it."""
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        claim_loop()
        users_loop.set(for_users)
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    return partial(loop.call_soon_threadsafe, lambda: tasks[0].cancel())


async def without_exit(work: Awaitable[T]) -> T:
    """Turn sys.exit() and its like, which would stop the event loop, into ordinary errors."""
    try:
        return await work
    except (Exception, asyncio.CancelledError, GeneratorExit, Signal):
        raise
    except BaseException as error:
        raise RuntimeError(repr(error)) from None


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether this is one of loopcap's own coroutine functions, which never block."""
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    return file.startswith(_PACKAGE) and inspect.iscoroutinefunction(function)


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, so that it cannot block the runtime's event loop."""
    if is_ours(function):
        return await function(*args, **kwargs)
    if inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    elif not inspect.isawaitable(result := await in_daemon_thread(function, *args, **kwargs)):
        return result
    if asyncio.get_running_loop() not in _own_loops:
        return await without_exit(result)
    loop = users_loop.get() or _loop("loopcap-user", os.getpid())
    return await on_loop(loop, without_exit(result))


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    if loop is asyncio.get_running_loop():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def within(seconds_left: Callable[[], float], work: Coroutine[Any, Any, T]) -> T:
    """Wait for work until no time is left. Work that ignores its cancellation is left behind."""
    task = asyncio.create_task(work)
    task.add_done_callback(drop_error)
    try:
        while not task.done():
            if (seconds := seconds_left()) <= 0:
                raise OutOfTimeError
            await asyncio.wait([task], timeout=seconds)
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.wait([task], timeout=_UNWINDING_SECONDS)  # It may have a draft to hand over.
        raise
    finally:
        task.cancel()
    if task.cancelled():
        raise RuntimeError("it cancelled itself")
    return task.result()


async def in_daemon_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function that may hang. It cannot be stopped, but it cannot block exit either."""
    return await asyncio.wrap_future(_in_thread(partial(function, *args, **kwargs)))


async def uninterrupted(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a short function in a thread. A cancel waits for it, so no write is left in flight.

    If it meets a lock in the database before its first commit, it is called again later. So the
    wait holds no thread and no connection that other runs need, and it can be cancelled.
    """
    started, task = time.monotonic(), asyncio.current_task()
    while True:
        try:
            return await _in_store_thread(partial(function, *args, **kwargs))
        except LockedError as error:
            waited = time.monotonic() - started
            if waited > (_CANCELLING_SECONDS if task and task.cancelling() else error.patience):
                raise
        await asyncio.sleep(min(waited / 4, 1))


async def _in_store_thread(function: Callable[[], T]) -> T:
    context = contextvars.Context()
    context.run(caller_retries.set, True)
    work = asyncio.wrap_future(_store_threads(os.getpid()).submit(context.run, function))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])
        drop_error(work)
        raise


def drop_error(work: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the failure of work that nobody waits for any more."""
    if not work.cancelled():
        work.exception()


def _in_thread(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(context.run(function))
        except BaseException as error:
            # As they are, the others would stop the event loop or never be delivered.
            passes = isinstance(error, Exception | Signal) and not isinstance(error, StopIteration)
            future.set_exception(error if passes else RuntimeError(repr(error)))

    idle = _idle_threads(os.getpid())
    try:
        jobs = idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_do_jobs, args=(jobs, idle), daemon=True).start()
    jobs.put(work)
    return future


def _do_jobs(jobs: _Jobs, idle: list[_Jobs]) -> None:
    while True:
        jobs.get()()
        idle.append(jobs)
