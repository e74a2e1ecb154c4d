"""What every graph is built from."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph.message import add_messages

from loopcap.blocking import blocking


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
    """LangGraph's `add_messages`, which reads the whole history, only when there is need to."""
    if isinstance(new, list) and all(isinstance(m, BaseMessage) and m.id is None for m in new):
        return [*old, *new]
    return add_messages([*old], new)  # type: ignore[return-value]
