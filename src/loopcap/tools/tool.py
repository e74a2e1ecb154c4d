"""A tool: what the model sees of it, how its arguments are checked, and how it is called."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, get_args, get_type_hints

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from loopcap.blocking import blocking, in_daemon_thread, without_exit
from loopcap.text import brief

Function = Callable[..., Any]
Approval = bool | Callable[..., bool]
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class ToolContext:
    """Annotate a tool's parameter with this to receive it. The model can neither see nor set it."""

    context: Mapping[str, Any]
    idempotency_key: str
    thread_id: str
    run_id: str


tool_context: ContextVar[ToolContext] = ContextVar("loopcap_tool_context")


class Tool(BaseTool):
    """A function with its schema and its safety marks. It is a LangChain tool too."""

    function: Function
    arguments: type[BaseModel] | None = None  # without it, the JSON schema does the checking
    read_only: bool = False
    idempotent: bool = False
    approval: Approval = False
    timeout: float | None = None
    # Takes the model's arguments before approval is asked, and returns those of `function`.
    prepare: Function | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @cached_property
    def offer(self) -> dict[str, Any]:
        """The tool as a chat-completions request lists it."""
        listed = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**listed, "parameters": self.args_schema}}

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the function takes them. Raise ValueError if they are wrong."""
        if self.arguments is not None:
            with suppress(ValidationError):
                fields = self.arguments.model_fields
                parsed = self.arguments.model_validate(args)
                return {fields[name].alias or name: value for name, value in parsed}
        if problem := self.problem(args):
            raise ValueError(problem)
        return args

    def problem(self, args: dict[str, Any], unknown_yet: Collection[str] = ()) -> str | None:
        """What is wrong with the arguments, leaving aside the values of those named."""
        found: list[tuple[Sequence[Any], str]] = []
        try:
            if self.arguments is None:
                found = [(e.absolute_path, e.message) for e in self._validator.iter_errors(args)]
            else:
                self.arguments.model_validate(args)
        except ValidationError as error:
            found = [(each["loc"], each["msg"]) for each in error.errors()]
        except Exception as error:  # A validator or a schema of the user's may raise anything.
            found = [((), str(error))]
        excused = self.offer["function"]["parameters"].get("properties", {}).keys() & unknown_yet
        said = [
            f"{'.'.join(map(str, path)) or 'arguments'}: {what}"
            for path, what in found
            if not (path and path[0] in excused)
        ]
        return brief("; ".join(said[:5]), 600) or None

    def identity(self, args: dict[str, Any]) -> str:
        """Equal for two sets of arguments that mean the same, such as 5, 5.0 and "5"."""
        if self.arguments is not None:
            with suppress(ValidationError):
                parsed = self.arguments.model_validate(args)
                args = parsed.model_dump(exclude_unset=True, exclude_defaults=True)
        plain = json.loads(to_json(args, fallback=str), parse_float=_whole_if_possible)
        return json.dumps(plain, sort_keys=True)

    def needs_approval(self, args: dict[str, Any]) -> bool:
        if not callable(self.approval):
            return self.approval
        try:
            return bool(_call_rule(self.approval, args if self.prepare else self.check(args)))
        except Exception:
            return True  # A rule that fails must not let an action through.

    async def call(self, function: Function, args: dict[str, Any]) -> Any:
        """Run `function` or `prepare`, adding the context if it asks for it."""
        if name := _context_parameter(function):
            args = {**args, name: tool_context.get()}
        if inspect.iscoroutinefunction(function):
            return await without_exit(function(**args))
        result = await in_daemon_thread(function, **args)
        return await result if inspect.isawaitable(result) else result

    def _run(self, /, **args: Any) -> str:
        return blocking(self._arun(**args))

    async def _arun(self, /, **args: Any) -> str:
        result = await self.call(self.function, args if self.prepare else self.check(args))
        if result is None:
            return "Done."
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()

    @cached_property
    def _validator(self) -> Any:
        from jsonschema.validators import validator_for
        from referencing import Registry

        # With an empty registry, a `$ref` to a URL is never fetched.
        schema = self.offer["function"]["parameters"]
        return validator_for(schema)(schema, registry=Registry())


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _call_rule(rule: Function, args: dict[str, Any]) -> Any:
    """Give a rule the arguments that it names, or all of them as one dict if it names none."""
    parameters = inspect.signature(rule).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return rule(**args)
    if len(parameters) == 1 and not parameters.keys() & args.keys():
        return rule(args)
    return rule(**{name: args[name] for name in parameters if name in args})


@lru_cache(maxsize=1024)
def _context_parameter(function: Function) -> str | None:
    return next((name for name, hint in hints_of(function).items() if is_context(hint)), None)


def is_context(hint: Any) -> bool:
    return hint is ToolContext or ToolContext in get_args(hint)


def hints_of(function: Function) -> dict[str, Any]:
    while isinstance(function, partial):
        function = function.func
    plain = function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]
    return get_type_hints(plain, include_extras=True)
