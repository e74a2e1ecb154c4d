"""What every graph is built from."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from loopcap.blocking import blocking
from loopcap.runtime.run import current_run

_WHOLE = (AIMessage, HumanMessage, ToolMessage)


class Node(Runnable[Any, Any]):
    """An async function as a node or a router that `invoke` and `stream` can run too."""

    def __init__(self, function: Callable[[Any], Awaitable[Any]]) -> None:
        self.function = function
        self.name = function.__name__

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        return blocking(self.ainvoke(input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        return await self.function(input)


def append_messages(old: Sequence[BaseMessage], new: Any) -> list[BaseMessage]:
    """LangGraph's `add_messages`, which converts the whole history, only when there is need to."""
    if isinstance(new, list) and all(type(message) in _WHOLE for message in new):
        # Inside a run, only our own nodes write, and they never replace a message.
        run = current_run()
        ids = set() if run and run.journal else {message.id for message in new} - {None}
        if not ids or ids.isdisjoint(message.id for message in old):
            for message in new:
                message.id = message.id or os.urandom(16).hex()
            return [*old, *new]
    from langgraph.graph.message import add_messages

    history: list[Any] = [*old]
    return add_messages(history, new)  # type: ignore[return-value]


@contextmanager
def unstreamed(is_hidden: bool) -> Iterator[None]:
    """Keep a reply that is not the answer as it stands out of LangGraph's stream of messages."""
    config = var_child_runnable_config.get()
    if config and is_hidden:
        config = {**config, "tags": [*config.get("tags", []), TAG_NOSTREAM]}
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
