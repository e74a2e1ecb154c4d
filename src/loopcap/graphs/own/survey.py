"""Finding what a graph holds, by reading its nodes and what their code names."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from loopcap.tools.tool import Tool

UNGUARDED = (
    "This graph gives tools to a model, but has no ToolNode. If a node runs them itself, they get "
    "no approval and can run twice after a crash. Use a ToolNode, or declare them as loopcap.tool."
)
_LIBRARIES = ("langchain", "langgraph", "langsmith", "loopcap", "pydantic", "builtins")
_MOST_OBJECTS, _MOST_ITEMS = 20_000, 200


@dataclass
class Survey:
    tools: dict[str, BaseTool] = field(default_factory=dict)  # that the guards will see
    nodes: set[str] = field(default_factory=set)  # of subgraphs too
    stops_before: set[str] = field(default_factory=set)  # LangGraph's static interrupts
    has_breakpoints: bool = False
    has_tool_node: bool = False
    binds_tools: bool = False
    is_async: bool = False

    @property
    def has_unguarded_tools(self) -> bool:
        return self.binds_tools and not (self.has_tool_node or self.tools)


def survey(app: Pregel[Any, Any, Any, Any]) -> Survey:
    found, objects = Survey(), list(_reachable(app))
    makes_tool_node = any(each is ToolNode for each in objects)
    found.has_tool_node = makes_tool_node
    for each in objects:
        if isinstance(each, Pregel):
            before = each.interrupt_before_nodes
            found.nodes.update(each.nodes)
            found.stops_before.update(each.nodes if before == "*" else before)
            found.has_breakpoints |= bool(before or each.interrupt_after_nodes)
        elif isinstance(each, ToolNode):
            found.has_tool_node = True
            found.tools = {**each.tools_by_name, **found.tools}
        elif isinstance(each, Tool) or (makes_tool_node and isinstance(each, BaseTool)):
            found.tools.setdefault(each.name, each)
        found.binds_tools |= _binds_tools(each)
        found.is_async |= _needs_async(each)
    return found


def _binds_tools(each: object) -> bool:
    if isinstance(each, RunnableBinding):
        return bool(each.kwargs.get("tools")) and "ls_structured_output_format" not in each.kwargs
    return inspect.isfunction(each) and _is_users(each) and "bind_tools" in _names(each.__code__)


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
        return _named_by(each) if _is_users(each) else ()
    if isinstance(each, BaseChatModel | type) or inspect.ismodule(each):
        return ()
    own = [*vars(type(each)).values()] if _is_users(type(each)) else []
    return (
        [*getattr(each, "__dict__", {}).values(), *own] if own or isinstance(each, Runnable) else ()
    )


def _named_by(function: Any) -> Iterator[object]:
    yield from (function.__globals__.get(name) for name in _names(function.__code__))
    yield from (function.__defaults__, getattr(function, "__wrapped__", None))
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has no value yet
            yield cell.cell_contents


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _is_users(each: object) -> bool:
    package = str(getattr(each, "__module__", "builtins")).partition(".")[0]
    is_library = package.partition("_")[0] in _LIBRARIES and not package.startswith("loopcap_")
    return not (is_library or package in sys.stdlib_module_names)
