"""The tool with which a model reads the rest of a result that it got only part of."""

from typing import Annotated

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState

from loopcap.errors import ToolError
from loopcap.notes import READ_RESULT
from loopcap.tools.declare import tool

PAGE_CHARS = 4_000


@tool(read_only=True)
@langchain_tool(READ_RESULT)
async def read_result(
    call_id: str, messages: Annotated[list[BaseMessage], InjectedState("messages")], start: int = 0
) -> str:
    """Read more of a long tool result, from character `start`."""
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            text = message.text
            if not 0 <= start < len(text):
                raise ToolError(f"start must be between 0 and {len(text) - 1}.")
            end = start + PAGE_CHARS
            more = f"\n[Go on with start={end}, of {len(text)}.]" if end < len(text) else ""
            return text[start:end] + more
    raise ToolError(f"No result has the id {call_id}.")
