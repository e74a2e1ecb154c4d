"""Crossing between sync and async code."""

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
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from loopcap.errors import LockedError

P = ParamSpec("P")
T = TypeVar("T")
_Jobs = SimpleQueue[Callable[[], None]]
_CANCELLING_SECONDS = 3.0
# While this is true, the store raises LockedError at once, for the caller to try again.
caller_retries = contextvars.ContextVar("loopcap_caller_retries", default=False)


@cache
def _shared_loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit):  # A task's sys.exit() must not strand every other caller.
                loop.run_forever()

    threading.Thread(target=serve, name="loopcap", daemon=True).start()
    return loop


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
    if threading.current_thread().name == "loopcap":
        # An async tool made a blocking call, so the shared loop is the one waiting.
        return _in_thread(partial(asyncio.run, work)).result()
    loop = _shared_loop(os.getpid())
    ended: Future[asyncio.Task[T]] = Future()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    try:
        while not ended.done():
            # Windows notices Ctrl-C only between waits.
            with suppress(TimeoutError):
                ended.result(timeout=0.5)
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ended.result()
        raise
    return ended.result().result()


async def without_exit(work: Awaitable[T]) -> T:
    """Turn sys.exit(), which would stop the event loop, into an ordinary error."""
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError(repr(error)) from None


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, so that it cannot block the runtime's event loop."""
    if inspect.iscoroutinefunction(function):
        return await without_exit(function(*args, **kwargs))
    result = await in_daemon_thread(function, *args, **kwargs)
    return await without_exit(result) if inspect.isawaitable(result) else result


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
        except (SystemExit, KeyboardInterrupt, StopIteration) as error:
            # As they are, these would stop the event loop or never be delivered.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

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
