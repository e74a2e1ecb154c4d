"""The ready agents."""

from typing import TYPE_CHECKING

from loopcap import lazy

if TYPE_CHECKING:
    from loopcap.agents.docs.agent import docs_agent
    from loopcap.agents.docs.arithmetic import calc
    from loopcap.agents.docs.retriever import Retriever
    from loopcap.agents.qa.agent import qa_agent
    from loopcap.agents.support.agent import support_agent
else:
    __getattr__ = lazy.exports(
        __name__,
        Retriever="docs.retriever",
        calc="docs.arithmetic",
        docs_agent="docs.agent",
        qa_agent="qa.agent",
        support_agent="support.agent",
    )

__all__ = ["Retriever", "calc", "docs_agent", "qa_agent", "support_agent"]
