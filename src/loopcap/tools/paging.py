"""A hook that shows the model only the ends of a long result, and lets it page through the rest."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from loopcap.errors import ToolError
from loopcap.hooks import Handler, ModelRequest, RunContext, ToolCall
from loopcap.models.window import excerpt, length
from loopcap.runtime.run import for_each
from loopcap.tools.declare import tool

EXCERPT_CHARS = 8_000
PAGE_CHARS = 4_000


@tool(read_only=True)
def read_result(call_id: str, start: int = 0) -> str:
    """Read more of a long tool result, from character `start`."""
    raise ToolError("Only the paging hook can answer this call.")


class Paging:
    is_default = True
    hidden_tools = (read_result,)  # The model may call these. They are not in `request.tools`.

    async def wrap_model_call(
        self, ctx: RunContext, request: ModelRequest, call_next: Handler
    ) -> AIMessage:
        messages = for_each(_shortened, request.messages, key="paging")
        paged = replace(request, messages=messages, pager=read_result.offer)
        reply: AIMessage = await call_next(paged)
        return reply

    async def wrap_tool_call(self, ctx: RunContext, call: ToolCall, call_next: Handler) -> Any:
        if call.tool != read_result.name or read_result.problem(call.args):
            return await call_next(call)
        args = read_result.check(call.args)
        start, end = args.get("start", 0), args.get("start", 0) + PAGE_CHARS
        if (text := await ctx.result_of(args["call_id"])) is None:
            raise ToolError(f"No result has the id {args['call_id']}.")
        if not 0 <= start < len(text):
            raise ToolError(f"start must be between 0 and {len(text) - 1}.")
        more = f"\n[Go on with start={end}, of {len(text)}.]" if end < len(text) else ""
        return text[start:end] + more


def _shortened(message: BaseMessage) -> BaseMessage:
    if isinstance(message, ToolMessage) and (
        message.response_metadata.get("omitted") or length(message.text) > EXCERPT_CHARS * 1.03
    ):
        return excerpt(message, EXCERPT_CHARS, pages=True)
    return message
