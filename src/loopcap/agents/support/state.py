"""The state of the support graph."""

import operator
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage


class SupportState(TypedDict):
    messages: Annotated[list[BaseMessage], operator.add]
    customer_id: str
    iteration_count: int  # model turns since the customer's last message
    escalated: bool
    progress: NotRequired[dict[str, Any]]  # the other counters of the budget
    ending: NotRequired[dict[str, Any] | None]
