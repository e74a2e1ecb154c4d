"""The ready agents. Each name is imported on first use, because the agents are slow to import."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loopcap.agents.docs.agent import docs_agent
    from loopcap.agents.docs.arithmetic import calc
    from loopcap.agents.docs.retriever import Retriever
    from loopcap.agents.qa.agent import qa_agent
    from loopcap.agents.support.agent import support_agent

__all__ = ["Retriever", "calc", "docs_agent", "qa_agent", "support_agent"]

_MODULES = {
    "Retriever": "docs.retriever",
    "calc": "docs.arithmetic",
    "docs_agent": "docs.agent",
    "qa_agent": "qa.agent",
    "support_agent": "support.agent",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
