"""Taking the ReAct graph's two steps in a plain loop, when nothing of LangChain's is watching.

The ledger is what saves a run, so LangGraph would only schedule the steps. That costs more than
the steps do, and so does importing it.
"""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import (
    RunnableConfig,
    ensure_config,
    get_async_callback_manager_for_config,
    var_child_runnable_config,
)

from loopcap.graphs.loop import Loop
from loopcap.graphs.nodes import append_messages
from loopcap.outcome import Ending
from loopcap.runtime.run import Run


class _IdleRuntime:
    """Serves a tool that calls LangGraph's `get_stream_writer` or `get_store`."""

    def __getattr__(self, name: str) -> Any:
        from langgraph.runtime import Runtime

        return getattr(Runtime(), name)


def unwatched_config() -> RunnableConfig | None:
    """Return the steps' config, or None inside another graph or with callbacks or tracing on."""
    config = ensure_config()
    callbacks = get_async_callback_manager_for_config(config)
    if callbacks.handlers or "checkpoint_ns" in config["configurable"]:
        return None
    configurable = {**config["configurable"], "__pregel_runtime": _IdleRuntime()}
    return {**config, "callbacks": callbacks, "configurable": configurable}


async def run_loop(
    loop: Loop, run: Run, messages: list[BaseMessage], config: RunnableConfig
) -> Ending:
    token = var_child_runnable_config.set(config)
    try:
        messages = append_messages([], messages)
        while (turn := await loop.turn(run, messages)).ending is None:
            messages = append_messages(messages, turn.messages)
            messages = append_messages(messages, await loop.results(run, {"messages": messages}))
        return turn.ending
    finally:
        var_child_runnable_config.reset(token)
