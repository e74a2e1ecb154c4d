"""Tool-using LLM agents whose runs always end and never act twice."""

import sys
from typing import TYPE_CHECKING

from loopcap import extras, lazy

sys.meta_path.append(extras.LastFinder)

if TYPE_CHECKING:
    from loopcap.agent import Agent
    from loopcap.budget import Budget
    from loopcap.errors import Ask, LoopcapError, Retry, ToolError
    from loopcap.hooks import ModelRequest, RunContext, ToolCall
    from loopcap.mcp.tools import mcp_tools
    from loopcap.models.providers.naming import load_model
    from loopcap.outcome import Evidence, Outcome, Step
    from loopcap.planner import Planner
    from loopcap.tools.declare import tool
    from loopcap.tools.tool import ToolContext
else:
    __getattr__ = lazy.exports(
        __name__,
        Agent="agent",
        Ask="errors",
        Budget="budget",
        ModelRequest="hooks",
        Retry="errors",
        RunContext="hooks",
        ToolCall="hooks",
        LoopcapError="errors",
        Evidence="outcome",
        Outcome="outcome",
        Step="outcome",
        Planner="planner",
        ToolContext="tools.tool",
        ToolError="errors",
        load_model="models.providers.naming",
        mcp_tools="mcp.tools",
        tool="tools.declare",
    )

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Agent",
    "Ask",
    "Budget",
    "Evidence",
    "LoopcapError",
    "ModelRequest",
    "Outcome",
    "Planner",
    "Retry",
    "RunContext",
    "Step",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "load_model",
    "mcp_tools",
    "tool",
]
