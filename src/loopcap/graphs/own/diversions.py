"""Leading a graph's model and tool calls into the guards, without changing the graph.

A node may make its model, or its ToolNode, as it runs. So the few methods that all such calls
pass through are wrapped, once. Outside a wrapped graph's own code they do just what they did.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models._compat_bridge import message_to_events
from langchain_core.tools import BaseTool
from langgraph._internal._typing import MISSING
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from loopcap.graphs.own.model_calls import NodeRequest, streamed
from loopcap.graphs.own.saver import Saver
from loopcap.graphs.own.tool_calls import ByHand, Called, InToolNode, Invoked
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
    for name in ("run", "arun"):
        _divert(BaseTool, name, _run_by_hand)
    _wrap(Tool, "__call__", _function_call)
    _wrap(BaseChatModel, "_should_stream", _should_stream)
    _wrap(BaseChatModel, "_iter_v2_events", _events)
    _wrap(BaseChatModel, "_aiter_v2_events", _aevents)
    _wrap(ThreadPoolExecutor, "submit", _submit)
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
        passes_errors=bool(node._wrap_tool_call or node._awrap_tool_call or visit.found.retries),
    ).settle


def _run_by_hand(
    visit: Visit, run: Method, tool: BaseTool, /, tool_input: Any, *args: Any, **options: Any
) -> Work | None:
    """Guard a tool that is marked, or that a model asked for. Any other is the node's own code."""
    place, their_id = visit.place(), options.get("tool_call_id")
    outer, namespace = visit.performing.get(place.call_id, ("", None))
    is_in_tool = namespace == place.namespace
    is_asked = not is_in_tool and (their_id or tool.name in visit.progress.asked)
    if (is_in_tool and outer == tool.name) or not (is_asked or tool.name in visit.found.marked):
        return None
    guarded, config = visit.guarded(tool), options.pop("config", None)
    named = tool_input if isinstance(tool_input, dict) else _first(guarded, tool_input)
    return ByHand(
        visit,
        guarded,
        {name: value for name, value in named.items() if name not in guarded.suppliers},
        their_id,
        run_tool=lambda given, config: run(given, *args, config=config, **options),
        given=tool_input,
        config=config,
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


def _events(original: Method, model: BaseChatModel, /, *args: Any, **options: Any) -> Iterator[Any]:
    """A node's `stream_events` gets the reply whole too."""
    if inside.get() is None:
        yield from original(model, *args, **options)
        return
    stream = options.pop("stream")
    yield from _replayed(model._generate_with_cache(*args, **options), stream)


async def _aevents(
    original: Method, model: BaseChatModel, /, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    if inside.get() is None:
        async for event in original(model, *args, **options):
            yield event
        return
    stream = options.pop("stream")
    for event in _replayed(await model._agenerate_with_cache(*args, **options), stream):
        yield event


def _replayed(result: Any, stream: Any) -> Iterator[Any]:
    for event in message_to_events(result.generations[0].message):
        stream.dispatch(event)
        yield event


def _submit(original: Method, pool: Any, function: Method, /, *args: Any, **kwargs: Any) -> Any:
    """A node's own pool of threads would otherwise take its calls out of the guards' sight."""
    carried = partial(copy_context().run, function) if inside.get() else function
    return original(pool, carried, *args, **kwargs)


def _saving_each_step(original: Method, graph: Any, config: Any, **options: Any) -> tuple[Any, ...]:
    """A step must be saved before the next begins, or its tasks could get new ids after a crash.
    Asked for once, that mode would also reach subgraphs without a saver, which fail on it."""
    *settings, durability = original(graph, config, **options)
    if (here := inside.get()) and any(isinstance(each, Saver) for each in settings):
        durability = "sync"
    elif here:
        here[0].unsaved.add(config.get("configurable", {}).get("checkpoint_ns", ""))
    return (*settings, durability)


def _whole_value(original: Method, channel: Any) -> Any:
    """These channels are otherwise rebuilt from older checkpoints, which are not kept."""
    if inside.get() is None:
        return original(channel)
    return channel.get() if channel.is_available() else MISSING
