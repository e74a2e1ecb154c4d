"""Tool-using LLM agents whose runs always end and never act twice."""

from typing import TYPE_CHECKING

from loopcap import lazy

if TYPE_CHECKING:
    from loopcap.agent import Agent
    from loopcap.budget import Budget
    from loopcap.errors import LoopcapError, ToolError
    from loopcap.models.naming import load_model
    from loopcap.outcome import Outcome
    from loopcap.planner import Planner
    from loopcap.tools.base import ToolContext
    from loopcap.tools.declare import tool
    from loopcap.tools.mcp import mcp_tools
else:
    __getattr__ = lazy.exports(
        __name__,
        Agent="agent",
        Budget="budget",
        LoopcapError="errors",
        Outcome="outcome",
        Planner="planner",
        ToolContext="tools.base",
        ToolError="errors",
        load_model="models.naming",
        mcp_tools="tools.mcp",
        tool="tools.declare",
    )

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Agent",
    "Budget",
    "LoopcapError",
    "Outcome",
    "Planner",
    "ToolContext",
    "ToolError",
    "load_model",
    "mcp_tools",
    "tool",
]
