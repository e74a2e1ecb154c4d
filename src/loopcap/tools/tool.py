"""A tool: what the model sees of it, how its arguments are checked, and how it is called."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import ensure_config, patch_config, var_child_runnable_config
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from loopcap.blocking import blocking, call_user
from loopcap.errors import ToolError, UsageError
from loopcap.text import brief
from loopcap.tools.approval import rule_allows
from loopcap.tools.arguments import (
    FIELD_PREFIX,
    Checked,
    canonical,
    check_arguments,
    deepcopy_json,
    has_plain_fields,
    schema_validator,
)
from loopcap.tools.parameters import Function as Function
from loopcap.tools.parameters import Supplier, call_id, suppliers_of, takes_self
from loopcap.tools.parameters import ToolContext as ToolContext
from loopcap.tools.parameters import hints_of as hints_of
from loopcap.tools.results import ResultReader, ToolResult

Approval = bool | Callable[..., bool]
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

tool_context: ContextVar[ToolContext] = ContextVar("loopcap_tool_context")
# Set during an eval. It is given each action, and returns a result to use in place of running it.
intercept: ContextVar["Callable[[Tool, dict[str, Any], ToolContext], ToolResult | None] | None"] = (
    ContextVar("loopcap_intercept", default=None)
)


class Tool(BaseTool):
    """A function with its schema and its safety marks. It is a LangChain tool too."""

    function: Function
    arguments: type[BaseModel] | None = None  # without it, the JSON schema does the checking
    returns: Any = None  # the function's annotation, which tells a planner a result's fields
    read_only: bool = False
    idempotent: bool = False
    repeatable: bool = False
    approval: Approval = False
    when: Function | None = None
    timeout: float | None = None
    instructions: str = ""  # added to the agent's; tools that share them add them once
    # Takes the model's arguments before approval is asked, and returns those of `function`.
    prepare: Function | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Bind a tool that was declared on a method."""
        method: Any = self.function
        if not takes_self(method):
            return self
        if next(iter(inspect.signature(method).parameters)) == "cls":
            instance = instance if isinstance(instance, type) else owner
        return self.model_copy(update={"function": method.__get__(instance, owner)})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copied = super().model_copy(update=update, deep=deep)
        for cached in ("offer", "suppliers", "is_plain", "_schema"):
            copied.__dict__.pop(cached, None)
        return copied

    @cached_property
    def offer(self) -> dict[str, Any]:
        """The tool as a chat-completions request lists it."""
        listed = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**listed, "parameters": self.args_schema}}

    @cached_property
    def suppliers(self) -> dict[str, Supplier]:
        """The parameters that loopcap fills, which the model can neither see nor set."""
        return suppliers_of(self.function)

    @cached_property
    def is_plain(self) -> bool:
        """Whether checking a call runs no validator or rule of the user's, and so cannot block."""
        return not callable(self.approval) and has_plain_fields(self.arguments)

    @property
    def parameter_names(self) -> list[str]:
        """The names under which `check` returns the arguments."""
        if self.arguments is None:
            return list(self._properties)
        fields = self.arguments.model_fields
        return [name.removeprefix(FIELD_PREFIX) for name in fields if name not in self.suppliers]

    def problem(self, args: dict[str, Any], unknown_yet: Collection[str] = ()) -> str | None:
        """Say what is wrong with the arguments, leaving aside the values of those named."""
        return self._explain(self._checked(args), unknown_yet)

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the function takes them. Raise ValueError if they are wrong."""
        checked = self._checked(args)
        if problem := self._explain(checked):
            raise ValueError(problem)
        if checked.parsed is None:
            return dict(deepcopy_json(checked.args))
        named = ((name, value) for name, value in checked.parsed if name not in self.suppliers)
        return {name.removeprefix(FIELD_PREFIX): value for name, value in named}

    def identity(self, args: dict[str, Any]) -> str:
        """Return a digest that is equal for arguments that are equal once checked."""
        first, second = self._checked(args), self._checked(args)
        written = canonical(first.parsed)
        # Checking may make up a value, such as a new id. Then only the input can be compared.
        if first.parsed is None or first.problems or written != canonical(second.parsed):
            written = canonical(self.defaults | first.args)
        return sha256(written.encode()).hexdigest()

    def needs_approval(self, args: dict[str, Any], ctx: ToolContext | None) -> bool:
        """Say whether a person must agree to this call."""
        if not callable(self.approval):
            return self.approval
        try:
            values = deepcopy_json(args) if self.prepare else self.check(args)
            if self.arguments is None:
                values = self.defaults | values
            return not rule_allows(self.approval, values, {*self.parameter_names, *values}, ctx)
        except Exception:
            return True  # A rule that fails must not let an action through.

    async def execute(
        self, args: dict[str, Any], ctx: ToolContext, state: Mapping[str, Any] | None = None
    ) -> ToolResult:
        """Run a call that the guard has let through. `state` is the graph's, for InjectedState."""
        if not self.read_only and (play := intercept.get()) and (played := play(self, args, ctx)):
            return played
        with _holding(tool_context, ctx):
            return await self._execute(args, ctx, state or {})

    async def call(self, function: Function, args: dict[str, Any], ctx: ToolContext) -> Any:
        """Run `prepare` on the model's arguments, and return its value as it is."""

        def bind() -> dict[str, Any]:
            return self._fitting(args) | self.supply(function, suppliers_of(function), ctx, {})

        with _holding(tool_context, ctx):
            return await call_user(function, **await call_user(bind))

    async def _execute(
        self, args: dict[str, Any], ctx: ToolContext, state: Mapping[str, Any]
    ) -> ToolResult:
        config = ensure_config()
        callbacks = AsyncCallbackManager.configure(
            config.get("callbacks"),
            self.callbacks,
            inheritable_tags=config.get("tags"),
            inheritable_metadata=config.get("metadata"),
        )
        if not callbacks.handlers:
            return await self._call_function(args, ctx, state)
        about = {"name": self.name, "description": self.description}
        run = await callbacks.on_tool_start(
            about, str(args), name=self.name, inputs=args, tool_call_id=call_id(ctx)
        )
        try:
            child = patch_config(config, callbacks=run.get_child())
            with _holding(var_child_runnable_config, child):
                result = await self._call_function(args, ctx, state)
        except BaseException as error:
            await run.on_tool_error(error, tool_call_id=call_id(ctx))
            raise
        message = ToolMessage(result.text, name=self.name, tool_call_id=call_id(ctx))
        await run.on_tool_end(message, name=self.name)
        return result

    async def _call_function(
        self, args: dict[str, Any], ctx: ToolContext | None, state: Mapping[str, Any]
    ) -> ToolResult:
        def bind() -> dict[str, Any]:
            values = deepcopy_json(args) if self.prepare else self._fitting(args)
            return {**values, **self.supply(self.function, self.suppliers, ctx, state)}

        if inspect.iscoroutinefunction(self.function):
            return await ResultReader().call(self.function, **await call_user(bind))
        return await ResultReader().call(lambda: self.function(**bind()))

    def _fitting(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.check(args)
        except ValueError as error:
            raise WrongArgumentsError(f"wrong arguments for {self.name}. {error}") from None

    def supply(
        self,
        function: Function,
        suppliers: Mapping[str, Supplier],
        ctx: ToolContext | None,
        state: Mapping[str, Any],
    ) -> dict[str, Any]:
        values = {}
        for name, supplier in suppliers.items():
            try:
                values[name] = supplier(ctx, state)
            except LookupError:
                parameter = inspect.signature(function).parameters.get(name)
                if parameter and parameter.default is parameter.empty:
                    raise ToolError(f"Nothing here supplies `{name}` to {self.name}.") from None
        return values

    def _run(self, /, **args: Any) -> str:
        return blocking(self._arun(**args))

    async def _arun(self, /, **args: Any) -> str:
        """Run as a LangChain tool, where there is no ledger and nobody to ask."""
        ctx = tool_context.get(None)
        await call_user(self._refuse_unapproved, args)
        if self.prepare:
            raise UsageError(f"The tool {self.name} runs only in a loopcap Agent.")
        return (await self._call_function(args, ctx, {})).text

    def _refuse_unapproved(self, args: dict[str, Any]) -> None:
        if self.needs_approval(args, tool_context.get(None)):
            raise UsageError(
                f"This call to {self.name} needs a person's approval, which only a loopcap Agent "
                "can ask for. Give the tool to an Agent, or call it as a plain function."
            )

    def _checked(self, args: dict[str, Any]) -> Checked:
        if forged := args.keys() & self.suppliers.keys():
            return Checked(
                args, None, [((key,), "Extra inputs are not permitted") for key in forged]
            )
        return check_arguments(self._schema, args)

    def _explain(self, checked: Checked, unknown_yet: Collection[str] = ()) -> str | None:
        excused = self._properties.keys() & unknown_yet
        said = [
            f"{'.'.join(map(str, path)) or 'arguments'}: {what}"
            for path, what in checked.problems
            if not (path and path[0] in excused)
        ]
        return brief("; ".join(said[:5]), 600) or None

    @property
    def _properties(self) -> dict[str, Any]:
        return dict(self.offer["function"]["parameters"].get("properties", {}))

    @property
    def defaults(self) -> dict[str, Any]:
        described = ((name, p) for name, p in self._properties.items() if isinstance(p, dict))
        return {name: schema["default"] for name, schema in described if "default" in schema}

    @cached_property
    def _schema(self) -> Any:
        return self.arguments or schema_validator(self.offer["function"]["parameters"])


class WrongArgumentsError(ToolError, ValueError):
    """The arguments do not fit the tool, so it was not called."""


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
