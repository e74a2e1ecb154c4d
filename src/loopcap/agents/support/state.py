"""The state of the support graph, and what its hook keeps with each run."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage


class SupportState(TypedDict):
    messages: Annotated[list[BaseMessage], operator.add]
    customer_id: str
    iteration_count: int  # model turns since the customer's last message
    escalated: bool
    progress: NotRequired[dict[str, Any]]  # the other counters of the budget
    ending: NotRequired[dict[str, Any] | None]


@dataclass
class SupportNotes:
    language: str = "english"
    standing: list[dict[str, Any]] = field(default_factory=list)  # the offer that a message met
    remark: str = ""  # what to say besides the results of the calls
    lead: str = ""  # what stands before the notice of a hand-off
    asked: str = ""  # the answer with which the run waited for a yes
    shown: list[str] = field(default_factory=list)  # the calls whose results that answer held
    written_by_code: bool = False
    news: str | None = None  # what operators wrote, which stands before the answer
