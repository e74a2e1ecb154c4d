"""Running someone else's LangChain tool under loopcap's marks."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from loopcap.blocking import blocking, call_user
from loopcap.errors import ToolError
from loopcap.tools.parameters import (
    Function,
    Supplier,
    ToolContext,
    call_id,
    context,
    supplier_for,
    suppliers_of,
)
from loopcap.tools.results import ResultReader, ToolResult, is_async
from loopcap.tools.tool import Tool, tool_context


def body_of(tool: BaseTool) -> Function:
    """Return the function that does a LangChain tool's work."""
    own = tool._arun if _has_async(tool) else tool._run
    return getattr(tool, "coroutine", None) or getattr(tool, "func", None) or own


def hidden_parameters(tool: BaseTool) -> dict[str, Supplier]:
    """Find what must be injected, whether the tool's function or its schema says so."""
    fields = getattr(tool.args_schema, "model_fields", {})
    found = {name: supplier_for(field.rebuild_annotation()) for name, field in fields.items()}
    return suppliers_of(body_of(tool)) | {name: each for name, each in found.items() if each}


def _has_async(tool: BaseTool) -> bool:
    return bool(getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun))


class LangChainTool(Tool):
    """Someone else's tool, with loopcap's marks."""

    inner: BaseTool

    @cached_property
    def suppliers(self) -> dict[str, Supplier]:
        return hidden_parameters(self.inner)

    async def _execute(
        self, args: dict[str, Any], ctx: ToolContext, state: Mapping[str, Any]
    ) -> ToolResult:
        def bind() -> tuple[dict[str, Any], dict[str, Any]]:
            self._fitting(args)
            supplied = self.supply(body_of(self.inner), self.suppliers, ctx, state)
            return copy.deepcopy(self._checked(args).args), supplied

        given, supplied = await call_user(bind)
        call = _Call(self, supplied)
        asked = {"type": "tool_call", "name": self.name, "args": given, "id": call_id(ctx)}
        try:
            invoke = call.tool.ainvoke if _has_async(self.inner) else call.tool.invoke
            reply = await call_user(invoke, asked)
            return call.finish(await call.reader.settle(reply))
        except Exception as error:
            if call.started or not isinstance(error, ValueError):
                raise
            raise ToolError(f"wrong arguments for {self.name}. {error}") from error
        finally:
            call.reader.abandoned.set()

    # Outside a loopcap run, a ToolNode reads from the schema what it should inject.
    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.inner.get_input_schema(config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        return self.inner.invoke(self._admitted(input), config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:  # noqa: A002
        invoke = self.inner.ainvoke if _has_async(self.inner) else self.inner.invoke
        return await call_user(invoke, await call_user(self._admitted, input), config, **kwargs)

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        return self.inner.run(self._admitted(tool_input), *args, **kwargs)

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        return await self.inner.arun(await call_user(self._admitted, tool_input), *args, **kwargs)

    def _admitted(self, given: Any) -> Any:
        """Refuse a call that needs approval, and never take the context from the caller."""
        if not isinstance(given, dict):
            self._refuse_unapproved(dict.fromkeys(list(self._properties)[:1], given))
            return given
        if given.get("type") == "tool_call":
            return {**given, "args": self._admitted(given["args"])}
        self._refuse_unapproved({k: v for k, v in given.items() if k not in self.suppliers})
        contexts = {name: each for name, each in self.suppliers.items() if each is context}
        supplied = self.supply(body_of(self.inner), contexts, tool_context.get(None), {})
        return {key: value for key, value in given.items() if key not in contexts} | supplied


class _Call:
    """One call, through a copy of the tool that hands over its result before LangChain sees it.

    LangChain would call `str` on anything that is not JSON, which abridges arrays and rows.
    """

    def __init__(self, marked: LangChainTool, supplied: dict[str, Any]) -> None:
        inner = marked.inner
        self.reader, self.started = ResultReader(), False
        self._result = ToolResult("")
        self._has_artifact = inner.response_format == "content_and_artifact"
        self.tool = copy.copy(inner)
        self.tool.__dict__["args_schema"] = marked.arguments or inner.args_schema

        @wraps(inner._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            self.started = True
            content, artifact = self._split(inner._run(*args, **(kwargs | supplied)))
            if is_async(content):
                return self._join(blocking(self.reader.settle(content)), artifact)
            return self._join(self.reader.read(content), artifact)

        @wraps(inner._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            self.started = True
            returned = await call_user(inner._arun, *args, **(kwargs | supplied))
            content, artifact = self._split(returned)
            return self._join(await self.reader.settle(content), artifact)

        self.tool.__dict__.update(_run=run, _arun=arun)

    def finish(self, reply: ToolResult) -> ToolResult:
        """Add what LangChain's message cannot carry."""
        return replace(self._result, text=reply.text, ok=reply.ok and self._result.ok)

    def _split(self, returned: Any) -> tuple[Any, Any]:
        is_pair = self._has_artifact and isinstance(returned, tuple) and len(returned) == 2
        return (returned[0], returned[1]) if is_pair else (returned, None)

    def _join(self, result: ToolResult, artifact: Any) -> Any:
        self._result = result
        return (result.text, artifact) if self._has_artifact else result.text
