"""Making tools from functions and from LangChain tools."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, get_origin, overload

from langchain_core.tools import BaseTool
from pydantic import PydanticUserError

from loopcap import lazy
from loopcap.errors import ToolError, UsageError
from loopcap.tools.approval import check_rule
from loopcap.tools.arguments import walk
from loopcap.tools.langchain import LangChainTool, body_of, hidden_parameters
from loopcap.tools.parameters import Function, ToolContext, hints_of, parts_of, takes_self
from loopcap.tools.schemas import json_schema, model_of_function, model_of_tool, split_docstring
from loopcap.tools.tool import NAME, Approval, Tool

MARKS = ("read_only", "idempotent", "repeatable", "approval", "when", "timeout")


@overload
def tool(
    function: Function | BaseTool,
    /,
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    repeatable: bool | None = None,
    approval: Approval | None = None,
    when: Function | None = None,
    timeout: float | None = None,
) -> Tool: ...
@overload
def tool(
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    repeatable: bool | None = None,
    approval: Approval | None = None,
    when: Function | None = None,
    timeout: float | None = None,
) -> Callable[[Function | BaseTool], Tool]: ...
def tool(
    function: Function | BaseTool | None = None,
    /,
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    repeatable: bool | None = None,
    approval: Approval | None = None,
    when: Function | None = None,
    timeout: float | None = None,
) -> Tool | Callable[[Function | BaseTool], Tool]:
    """Make a tool of a function, or mark an existing tool.

    A tool is an action unless it is `read_only`. An `idempotent` action may be retried with the
    same idempotency key. A `repeatable` tool is meant to be called again with the same arguments.
    `approval` is True, or a function of the arguments that says whether a person must agree first.
    `when(ctx)` says whether the tool is offered. `timeout` is in seconds; by default, whatever the
    run has left.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError(f"A tool's timeout must be a number of seconds above 0, not {timeout!r}.")
    given: dict[str, Any] = {
        "read_only": read_only,
        "idempotent": idempotent,
        "repeatable": repeatable,
        "approval": approval,
        "when": when,
        "timeout": timeout,
    }
    marks = {name: value for name, value in given.items() if value is not None}
    for name in marks.keys() - {"timeout"}:
        is_flag, is_function = isinstance(marks[name], bool), callable(marks[name])
        if not {"approval": is_flag or is_function, "when": is_function}.get(name, is_flag):
            wanted = {"approval": "True, False or a function", "when": "a function"}
            raise UsageError(f"A tool's `{name}` must be {wanted.get(name, 'True or False')}.")
    return partial(_declare, **marks) if function is None else _declare(function, **marks)


def prepared(prepare: Function, carry_out: Function, **marks: Any) -> Tool:
    """Declare an action in two parts. The model sees and calls `prepare`, which changes nothing: it
    raises ToolError, or returns the exact arguments that are approved and given to `carry_out`."""
    return _declare(_declare(prepare), prepare=prepare, function=carry_out, **marks)


def by_name(declared: Iterable[Function | BaseTool]) -> dict[str, Tool]:
    """Declare an agent's tools, and refuse any that could not work in its runs."""
    tools: dict[str, Tool] = {}
    for made in map(_declare, declared):
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Rename one.")
        if obstacle := _obstacle(made):
            raise UsageError(f"The tool {made.name} {obstacle}")
    return tools


def _obstacle(made: Tool) -> str | None:
    body = body_of(made.inner) if isinstance(made, LangChainTool) else made.function
    if takes_self(body):
        return "is a method without its object. Use loopcap's `tool`, and pass instance.method."
    if made.return_direct:
        return "has return_direct=True, but here the model gives the answer. Set it to False."
    command = lazy.class_of("langgraph.types", "Command")
    if any((get_origin(p) or p) is command for p in parts_of(hints_of(body).get("return"))):
        return "returns a Command, which an Agent does not follow. Return a value."
    try:
        made.supply(body, made.suppliers, ToolContext({}, "", "", ""), {"messages": []})
    except ToolError as error:
        return f"cannot be called. {error} Take a ToolContext, and use its `deps` or `context`."
    return None


def _declare(source: Any, **marks: Any) -> Tool:
    if isinstance(source, classmethod | staticmethod):
        source = source.__func__
    elif inspect.ismethod(source) and isinstance(source.__func__, Tool):  # @classmethod over @tool
        source = source.__func__.__get__(source.__self__)
    elif isinstance(source, partial) and isinstance(source.func, Tool):
        marks = {name: getattr(source.func, name) for name in MARKS} | marks
        source = partial(source.func.function, *source.args, **source.keywords)
    if isinstance(source, Tool):
        made = source.model_copy(update=marks)
    elif isinstance(source, BaseTool):
        made = _from_langchain(source, marks)
    elif callable(source):
        made = _from_function(source, marks)
    else:
        raise UsageError(f"{source!r} is not a tool. Give a function or a LangChain tool.")
    if not NAME.fullmatch(made.name):
        raise UsageError(f"Rename the tool {made.name!r}: use 1 to 64 letters, digits, _ or -.")
    inside = walk(made.arguments.__pydantic_core_schema__) if made.arguments else ()
    if any(isinstance(part, type) and issubclass(part, ToolContext) for part in inside):
        raise UsageError(
            f"The tool {made.name} has a ToolContext inside an argument, where the model could "
            "set it. Give it a parameter of its own."
        )
    if callable(made.approval) and not made.prepare:
        check_rule(made.approval, made.name, made.parameter_names)
    return made


def _from_langchain(inner: BaseTool, marks: dict[str, Any]) -> Tool:
    hidden = hidden_parameters(inner)
    try:
        schema = json_schema(inner, hidden)
    except PydanticUserError as error:
        raise _no_json_form(inner.name, error) from error
    return LangChainTool(
        name=inner.name,
        description=inner.description,
        args_schema=schema,
        arguments=model_of_tool(inner, hidden),
        return_direct=inner.return_direct,
        function=lambda **args: inner.invoke(args),
        inner=inner,
        **marks,
    )


def _from_function(function: Function, marks: dict[str, Any]) -> Tool:
    named = function
    while isinstance(named, partial) and not hasattr(named, "__name__"):
        named = named.func
    name = getattr(named, "__name__", type(named).__name__)
    docstring = inspect.getdoc(named) or ""
    if not docstring and not (inspect.isroutine(named) or inspect.isclass(named)):
        docstring = inspect.cleandoc(type(named).__call__.__doc__ or "")
    description, described = split_docstring(docstring)
    try:
        arguments = model_of_function(name, function, described)
        schema = json_schema(arguments)
    except UsageError:
        raise
    except (NameError, TypeError, ValueError, PydanticUserError) as error:
        raise _no_json_form(name, error) from error
    return Tool(
        name=name,
        description=description or name.replace("_", " "),
        args_schema=schema,
        arguments=arguments,
        returns=hints_of(function).get("return"),
        function=function,
        **marks,
    )


def _no_json_form(name: str, error: Exception) -> UsageError:
    return UsageError(f"The tool {name} has a parameter with no JSON form: {error}")
