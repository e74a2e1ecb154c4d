"""Leading a graph's model and tool calls into the guards, without changing the graph.

A node may make its model, or its ToolNode, as it runs. So the few methods that all such calls
pass through are wrapped, once. Outside a wrapped graph's own code they do just what they did.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph._internal._typing import MISSING
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from loopcap.graphs.own.model_calls import NodeRequest, streamed
from loopcap.graphs.own.saver import Saver
from loopcap.graphs.own.tool_calls import Called, InToolNode, Invoked
from loopcap.graphs.own.visit import Visit, Work, inside
from loopcap.tools.langchain import LangChainTool
from loopcap.tools.tool import Tool

Method = Callable[..., Any]


@cache
def install() -> None:
    for name in ("_generate_with_cache", "_agenerate_with_cache"):
        _divert(BaseChatModel, name, _model_call)
    for name in ("_execute_tool_sync", "_execute_tool_async"):
        _divert(ToolNode, name, _tool_node_call)
    for kind in (LangChainTool, Tool):
        _divert(kind, "invoke", _invocation)
        _divert(kind, "ainvoke", _invocation)
    _wrap(Tool, "__call__", _function_call)
    _wrap(BaseChatModel, "_should_stream", _should_stream)
    _wrap(Pregel, "_defaults", _saving_each_step)
    for channel in (DeltaChannel, TranscriptChannel):
        _wrap(channel, "checkpoint", _whole_value)


def _wrap(kind: type, name: str, wrapper: Method) -> None:
    original = getattr(kind, name)
    setattr(kind, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def _divert(kind: type, name: str, describe: Callable[..., Work | None]) -> None:
    """`describe` takes the visit, the method and its arguments. It returns the guarded work."""
    original = getattr(kind, name)

    def call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
        visit, _ = inside.get() or (None, "")
        work = visit and describe(visit, partial(original, this), this, *args, **kwargs)
        return visit.enter(work) if visit and work else original(this, *args, **kwargs)

    async def acall(this: Any, /, *args: Any, **kwargs: Any) -> Any:
        visit, _ = inside.get() or (None, "")
        work = visit and describe(visit, partial(original, this), this, *args, **kwargs)
        return await (visit.aenter(work) if visit and work else original(this, *args, **kwargs))

    setattr(kind, name, wraps(original)(acall if inspect.iscoroutinefunction(original) else call))


def _model_call(
    visit: Visit,
    generate: Method,
    model: BaseChatModel,
    /,
    messages: Any,
    stop: Any = None,
    run_manager: Any = None,
    **options: Any,
) -> Work:
    return NodeRequest(visit, generate, model, messages, stop, run_manager, options).answer


def _tool_node_call(
    visit: Visit, execute: Method, node: ToolNode, request: Any, input_type: str, config: Any
) -> Work | None:
    if request.tool is None:  # The node tells the model that there is no such tool.
        return None
    return InToolNode(
        visit,
        visit.guarded(request.tool),
        request.tool_call["args"],
        request.tool_call["id"],
        request=request,
        execute=partial(execute, input_type=input_type),
        config=config,
        messages_key=node._messages_key,
    ).settle


def _invocation(visit: Visit, _: Method, tool: Tool, /, input: Any, *__: Any, **___: Any) -> Work:  # noqa: A002
    if not isinstance(input, dict):
        return Invoked(visit, visit.guarded(tool), _first(tool, input), source=tool).settle
    asked: Any = input if input.get("type") == "tool_call" else {"args": input, "id": None}
    return Invoked(visit, visit.guarded(tool), asked["args"], asked["id"], source=tool).settle


def _first(tool: Tool, value: Any) -> dict[str, Any]:
    return dict.fromkeys(tool.parameter_names[:1], value)


def _function_call(original: Method, tool: Tool, /, *args: Any, **kwargs: Any) -> Any:
    if (here := inside.get()) is None:
        return original(tool, *args, **kwargs)
    signature = inspect.signature(tool.function)
    bound = signature.bind_partial(*args, **kwargs)
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif name not in tool.suppliers:
            named[name] = value
    visit = here[0]
    work = Called(visit, visit.guarded(tool), named, source=tool, bound=bound).settle
    return visit.aenter(work) if inspect.iscoroutinefunction(tool.function) else visit.enter(work)


def _should_stream(original: Method, model: BaseChatModel, /, **options: Any) -> bool:
    """A node's `stream` gets the reply whole, since that way passes the guard. The guard streams
    when someone listens to the run."""
    if inside.get():
        return False
    asked = {"stream": True} if streamed.get() is model else {}
    return bool(original(model, **{**options, **asked}))


def _saving_each_step(original: Method, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """A step must be saved before the next begins, or its tasks could get new ids after a crash.
    Asked for once, that mode would also reach subgraphs without a saver, which fail on it."""
    *settings, durability = original(*args, **kwargs)
    is_ours = inside.get() and any(isinstance(each, Saver) for each in settings)
    return (*settings, "sync" if is_ours else durability)


def _whole_value(original: Method, channel: Any) -> Any:
    """These channels are otherwise rebuilt from older checkpoints, which are not kept."""
    if inside.get() is None:
        return original(channel)
    return channel.get() if channel.is_available() else MISSING
