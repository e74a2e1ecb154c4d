"""Making tools from functions and from LangChain tools."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any, overload

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from loopcap.blocking import in_daemon_thread
from loopcap.errors import UsageError
from loopcap.tools.tool import NAME, Approval, Function, Tool, hints_of, is_context


class LangChainTool(Tool):
    """Someone else's tool, with loopcap's marks."""

    inner: BaseTool

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        has_own_async = type(self.inner)._arun is not BaseTool._arun
        if getattr(self.inner, "coroutine", has_own_async):
            return await self.inner.ainvoke(input, config, **kwargs)
        return await in_daemon_thread(self.inner.invoke, input, config, **kwargs)


@overload
def tool(
    function: Function | BaseTool,
    /,
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
) -> Tool: ...
@overload
def tool(
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
) -> Callable[[Function | BaseTool], Tool]: ...
def tool(
    function: Function | BaseTool | None = None,
    /,
    *,
    read_only: bool | None = None,
    idempotent: bool | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
) -> Tool | Callable[[Function | BaseTool], Tool]:
    """Make a tool of a function, or mark an existing tool.

    A tool is an action unless it is `read_only`. An `idempotent` action may be retried with the
    same idempotency key. `approval` is True, or a function of the arguments that says whether a
    person must agree first. `timeout` is in seconds; by default, whatever the run has left.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError(f"A tool's timeout must be a number of seconds above 0, not {timeout!r}.")
    given: dict[str, Any] = {
        "read_only": read_only,
        "idempotent": idempotent,
        "approval": approval,
        "timeout": timeout,
    }
    marks = {name: value for name, value in given.items() if value is not None}
    return partial(_declare, **marks) if function is None else _declare(function, **marks)


def prepared(prepare: Function, carry_out: Function, **marks: Any) -> Tool:
    """An action in two parts. The model sees and calls `prepare`, which changes nothing: it
    raises ToolError, or returns the exact arguments that are approved and given to `carry_out`."""
    return _declare(prepare, **marks).model_copy(update={"prepare": prepare, "function": carry_out})


def by_name(declared: Iterable[Function | BaseTool]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for made in map(_declare, declared):
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Rename one.")
    return tools


def _declare(source: Function | BaseTool, **marks: Any) -> Tool:
    if isinstance(source, Tool):
        return source.model_copy(update=marks)
    if isinstance(source, BaseTool):
        made: Tool = _from_langchain(source, marks)
    elif callable(source):
        made = _from_function(source, marks)
    else:
        raise UsageError(f"{source!r} is not a tool. Give a function or a LangChain tool.")
    if not NAME.fullmatch(made.name):
        raise UsageError(f"Rename the tool {made.name!r}: use 1 to 64 letters, digits, _ or -.")
    return made


def _from_langchain(inner: BaseTool, marks: dict[str, Any]) -> Tool:
    schema = inner.tool_call_schema
    is_typed = inner.args_schema and isinstance(schema, type) and issubclass(schema, BaseModel)
    return LangChainTool(
        name=inner.name,
        description=inner.description,
        args_schema=convert_to_openai_tool(inner)["function"]["parameters"],
        arguments=schema if is_typed else None,  # type: ignore[arg-type]
        function=lambda **args: inner.invoke(args),
        inner=inner,
        **marks,
    )


def _from_function(function: Function, marks: dict[str, Any]) -> Tool:
    named = function.func if isinstance(function, partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    try:
        arguments = _arguments_of(name, function)
        schema = convert_to_openai_tool(arguments)["function"]["parameters"]
    except (NameError, PydanticUserError) as error:
        raise UsageError(f"The tool {name} has a parameter with no JSON form: {error}") from error
    return Tool(
        name=name,
        description=inspect.getdoc(named) or name.replace("_", " "),
        args_schema=schema,
        arguments=arguments,
        function=function,
        **marks,
    )


def _arguments_of(name: str, function: Function) -> type[BaseModel]:
    hints = hints_of(function)
    bound = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {name} takes {parameter}. Give it named parameters only.")
        if key in bound or is_context(hints.get(key)):
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, a parameter may have any name, even `schema` or `model_config`.
        field = default if isinstance(default, FieldInfo) else Field(default)
        fields[f"field_{key}"] = (Annotated[hints.get(key, Any), Field(alias=key)], field)
    # A misspelt optional argument must not be dropped in silence.
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model(name, __config__=config, **fields)
