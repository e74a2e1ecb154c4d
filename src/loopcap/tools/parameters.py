"""Reading a function's parameters: which the model fills, and which loopcap supplies."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import InjectedToolArg, InjectedToolCallId

from loopcap import lazy

Function = Callable[..., Any]


@dataclass(frozen=True)
class ToolContext:
    """Annotate a tool's parameter with this to receive it. The model can neither see nor set it."""

    context: Mapping[str, Any]
    idempotency_key: str
    thread_id: str
    run_id: str
    deps: Any = field(default=None, repr=False)
    owner: str | None = None


# Raises LookupError when there is nothing to give.
Supplier = Callable[[ToolContext | None, Mapping[str, Any]], Any]
# Names that a module may import under TYPE_CHECKING only.
_KNOWN = {
    **{kind.__name__: kind for kind in (ToolContext, RunnableConfig)},
    "loopcap": SimpleNamespace(ToolContext=ToolContext),
}


def hints_of(function: Function) -> dict[str, Any]:
    """Resolve each annotation by itself. One that names something undefined is left out."""
    signature = inspect.signature(function)
    written = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    source = innermost(function)
    if not (inspect.isroutine(source) or inspect.isclass(source)):
        source = innermost(type(source).__call__)
    module = getattr(sys.modules.get(getattr(source, "__module__", "")), "__dict__", {})
    names = {**_KNOWN, **getattr(source, "__globals__", module)}
    if "ToolRuntime" not in names and "ToolRuntime" in str(written):
        names["ToolRuntime"] = import_module("langgraph.prebuilt").ToolRuntime
    hints: dict[str, Any] = {}
    for name, hint in {**written, "return": signature.return_annotation}.items():
        if hint is not signature.empty:
            holder = SimpleNamespace(__annotations__={name: hint})
            with suppress(NameError, AttributeError, SyntaxError, TypeError):
                hints |= get_type_hints(holder, names, include_extras=True)
    return hints


def innermost(function: Function) -> Function:
    """Return the function inside any partials and decorators."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, partial) else function


def bound_names(function: Function) -> set[str]:
    """Return the keywords that a partial has already given."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return function.keywords.keys() | bound_names(function.func)
    return set()


def takes_self(function: Function) -> bool:
    """Say whether this is a method that still lacks its instance or class."""
    first = next(iter(inspect.signature(function).parameters), None)
    *outer, _ = getattr(function, "__qualname__", "").split(".")
    return first in ("self", "cls") and outer[-1:] not in ([], ["<locals>"])


def suppliers_of(function: Function) -> dict[str, Supplier]:
    """Find the parameters that are hidden from the model, each with the source of its value."""
    hints = hints_of(function)
    names = hints.keys() - bound_names(function) - {"return"}
    return {name: supplier for name in names if (supplier := supplier_for(hints[name]))}


def supplier_for(hint: Any) -> Supplier | None:
    """Return what supplies a parameter of this type, or None if the model does."""
    suppliers = _SUPPLIERS | {_prebuilt(name): each for name, each in _GRAPH_SUPPLIERS.items()}
    for part in parts_of(hint):
        kind = get_origin(part) or (part if isinstance(part, type) else type(part))
        if not isinstance(kind, type):
            continue
        if issubclass(kind, _prebuilt("InjectedState")):
            key = getattr(part, "field", None)
            return lambda _, state: state[key] if key else state
        if supplier := next((suppliers[base] for base in kind.__mro__ if base in suppliers), None):
            return supplier
    return None


def parts_of(hint: Any) -> list[Any]:
    """List the members of a union, and the marks and type of an `Annotated`."""
    if get_origin(hint) in (Annotated, Union, UnionType):
        return [part for member in get_args(hint) for part in parts_of(member)]
    return [getattr(hint, "__supertype__", hint)]


def call_id(ctx: ToolContext) -> str:
    return ctx.idempotency_key.removeprefix(f"{ctx.run_id}-")


def context(ctx: ToolContext | None, _state: object = None) -> ToolContext:
    return _given(ctx)  # type: ignore[no-any-return]


def _given(value: Any) -> Any:
    if value is None:
        raise LookupError
    return value


def _prebuilt(name: str) -> Any:
    return lazy.class_of("langgraph.prebuilt", name)


def _graph_runtime() -> Any:
    from langgraph.runtime import Runtime, get_runtime

    with suppress(RuntimeError, KeyError):
        return get_runtime() or Runtime()
    return Runtime()


def _tool_runtime(ctx: ToolContext | None, state: Mapping[str, Any]) -> Any:
    graph = _graph_runtime()
    return _prebuilt("ToolRuntime")(
        state=state,
        context=context(ctx).deps if graph.context is None else graph.context,
        config=ensure_config(),
        stream_writer=graph.stream_writer,
        tool_call_id=call_id(context(ctx)),
        store=graph.store,
    )


_SUPPLIERS: dict[type, Supplier] = {
    ToolContext: context,
    RunnableConfig: lambda *_: ensure_config(),
    InjectedToolCallId: lambda ctx, _: call_id(context(ctx)),
    InjectedToolArg: lambda *_: _given(None),
}
_GRAPH_SUPPLIERS: dict[str, Supplier] = {
    "ToolRuntime": _tool_runtime,
    "InjectedStore": lambda *_: _given(_graph_runtime().store),
}
