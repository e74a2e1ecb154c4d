"""Finding what a graph holds, by reading its nodes and what their code names."""

import inspect
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.func import _TaskFunction
from langgraph.graph import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from loopcap.tools.tool import Tool

UNGUARDED = (
    "This graph gives tools to a model, but has no ToolNode. A node that calls them as plain "
    "functions gets no approval, and can run them twice after a crash. Use a ToolNode, a "
    "LangChain tool's `invoke`, or loopcap.tool."
)
_LIBRARIES = ("langchain", "langgraph", "langsmith", "loopcap", "pydantic", "builtins")
_MOST_OBJECTS, _MOST_ITEMS = 20_000, 200


@dataclass
class Survey:
    tools: dict[str, BaseTool] = field(default_factory=dict)  # that the guards will see
    marked: Collection[str] = ()  # the names that the user gave marks
    nodes: set[str] = field(default_factory=set)  # of subgraphs too
    tool_nodes: set[str] = field(default_factory=set)  # names that only ToolNodes have
    stops_before: set[str] = field(default_factory=set)  # LangGraph's static interrupts
    has_breakpoints: bool = False
    has_tool_node: bool = False
    binds_tools: bool = False
    unwraps_tools: bool = False  # to call the functions inside them
    retries: bool = False
    is_async: bool = False

    @property
    def sees_tools(self) -> bool:
        return self.has_tool_node or (bool(self.tools) and not self.unwraps_tools)


def survey(app: Pregel[Any, Any, Any, Any], marked: Collection[str]) -> Survey:
    found, objects = Survey(marked=marked), list(_reachable(app))
    makes_tool_node = any(each is ToolNode for each in objects)
    found.has_tool_node = makes_tool_node
    found.binds_tools = any(map(_binds_tools, objects))
    for each in objects:
        if isinstance(each, Pregel):
            before = each.interrupt_before_nodes
            found.nodes.update(each.nodes)
            found.stops_before.update(each.nodes if before == "*" else before)
            found.has_breakpoints |= bool(before or each.interrupt_after_nodes)
            found.retries |= any(
                [each.retry_policy, *(n.retry_policy for n in each.nodes.values())]
            )
        elif isinstance(each, ToolNode):
            found.has_tool_node = True
            found.tools = {**each.tools_by_name, **found.tools}
        found.unwraps_tools |= _mentions(each, "func", "coroutine", "_run", "_arun")
        found.is_async |= _needs_async(each)
    nodes = [item for each in objects if isinstance(each, Pregel) for item in each.nodes.items()]
    found.tool_nodes = found.nodes - {name for name, n in nodes if type(n.bound) is not ToolNode}
    takes_all = makes_tool_node or (found.binds_tools and not found.has_tool_node)
    for tool in [each for each in objects if isinstance(each, BaseTool)]:
        if takes_all or isinstance(tool, Tool) or tool.name in marked:
            found.tools.setdefault(tool.name, tool)
    return found


def takes_messages(app: Any) -> bool:
    """Tell whether a graph, compiled or not, has messages in its input."""
    if isinstance(builder := getattr(app, "builder", app), StateGraph):
        return bool({"messages", "__root__"} & builder.schemas[builder.input_schema].keys())
    return "messages" in app.channels


def _binds_tools(each: object) -> bool:
    if isinstance(each, RunnableBinding):
        return bool(each.kwargs.get("tools")) and "ls_structured_output_format" not in each.kwargs
    return _mentions(each, "bind_tools")


def _mentions(each: object, *names: str) -> bool:
    return inspect.isfunction(each) and _is_users(each) and bool(_names(each.__code__) & {*names})


def _needs_async(each: object) -> bool:
    if not isinstance(each, Runnable) or isinstance(each, Tool):
        return False
    if isinstance(each, BaseTool):
        return bool(getattr(each, "coroutine", type(each)._arun is not BaseTool._arun))
    return bool(getattr(each, "afunc", None) and not getattr(each, "func", None))


def _reachable(app: object) -> Iterator[object]:
    queue, seen = [app], {id(app)}
    for each in queue:
        yield each
        for part in _parts(each):
            if id(part) not in seen and len(seen) < _MOST_OBJECTS:
                seen.add(id(part))
                queue.append(part)


def _parts(each: Any) -> Iterable[object]:
    if isinstance(each, Pregel):
        branches = getattr(getattr(each, "builder", None), "branches", {})
        routers = [branch.path for node in branches.values() for branch in node.values()]
        return [*(node.bound for node in each.nodes.values()), *routers]
    if isinstance(each, list | tuple | dict):
        return () if len(each) > _MOST_ITEMS else each.values() if isinstance(each, dict) else each
    if isinstance(each, partial):
        return [each.func, each.args, each.keywords]
    if inspect.ismethod(each):
        return [each.__func__, each.__self__]
    if inspect.isfunction(each):
        return [*_held_by(each), *(_named_by(each) if _is_users(each) else ())]
    if isinstance(each, _TaskFunction):
        return [each.func]
    if isinstance(each, BaseChatModel | type) or inspect.ismodule(each):
        return ()
    own = [*vars(type(each)).values()] if _is_users(type(each)) else []
    return (
        [*getattr(each, "__dict__", {}).values(), *own] if own or isinstance(each, Runnable) else ()
    )


def _named_by(function: Any) -> Iterator[object]:
    names = sorted(_names(function.__code__))
    for each in map(function.__globals__.get, names):
        yield each
        if inspect.ismodule(each) and _is_users(each):  # as in `tools.search`
            yield from (part for part in map(vars(each).get, names) if _is_graphs(part))


def _held_by(function: Any) -> Iterator[object]:
    yield from (function.__defaults__, getattr(function, "__wrapped__", None))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has no value yet
            yield cell.cell_contents


def _is_graphs(each: object) -> bool:
    return isinstance(each, Runnable | list | tuple | dict)


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _is_users(each: object) -> bool:
    module = each.__name__ if inspect.ismodule(each) else getattr(each, "__module__", "builtins")
    package = str(module).partition(".")[0]
    is_library = package.partition("_")[0] in _LIBRARIES and not package.startswith("loopcap_")
    return not (is_library or package in sys.stdlib_module_names)
