"""The seven tools. Each does a whole job, and its result is fit to show to the customer."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypeVar

from langchain_core.tools import BaseTool
from pydantic import Field

from loopcap import ToolContext, ToolError, tool
from loopcap.agents.support import phrases
from loopcap.agents.support.shop import choosing, wording
from loopcap.agents.support.shop.choosing import Units
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import Kind
from loopcap.agents.support.shop.policies import Policies
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.flow import prepared
from loopcap.text import error_text

P = ParamSpec("P")
T = TypeVar("T")

ACTIONS: dict[str, Kind] = {"start_return": "return", "cancel_order": "cancellation"}
ESCALATE = "escalate_to_human"

Which = Annotated[str | None, Field(description="The order's number. Leave out if not said.")]
Items = Annotated[list[Units] | str | None, Field(description="Leave out for the whole order.")]
Arrival = Annotated[bool, Field(description="True if they ask when it will come.")]
Part = Annotated[bool, Field(description="True if they want to keep a part of the order.")]
Question = Annotated[str, Field(description="In English.")]


def support_tools(desk: Desk, policies: Policies) -> list[BaseTool]:
    def list_orders(call: ToolContext) -> str:
        """List the customer's orders with their items and status."""
        orders = desk.orders(_customer(call))
        return f"Your orders:\n{wording.listing(orders)}" if orders else wording.NO_ORDERS

    def get_order(call: ToolContext, order: Which = None) -> str:
        """Get the status, dates, total and earlier refunds of an order."""
        return choosing.describe(desk, _customer(call), order)

    def track_delivery(call: ToolContext, order: Which = None, arrival: Arrival = False) -> str:
        """Find where a package is, with its tracking number."""
        return choosing.track(desk, _customer(call), order, arrival=arrival)

    def start_return(call: ToolContext, order: Which = None, items: Items = None) -> dict[str, Any]:
        """Return items for a refund. This asks the customer to confirm."""
        proposal = choosing.propose_return(desk, _customer(call), order, _units(items))
        return proposal.model_dump(mode="json")

    def cancel_order(call: ToolContext, order: Which = None, part: Part = False) -> dict[str, Any]:
        """Cancel an order. This asks the customer to confirm."""
        proposal = choosing.propose_cancellation(desk, _customer(call), order, part=part)
        return proposal.model_dump(mode="json")

    def carry_out(call: ToolContext, **pinned: Any) -> str:
        action = desk.carry_out(_customer(call), Proposal(**pinned), call.idempotency_key)
        return phrases.receipt(action, call.context["language"])

    def search_policy(call: ToolContext, question: Question) -> str:
        """Quote the shop's rules on returns, refunds, shipping, warranty or payment."""
        return policies.quote(question, call.context["passages"])

    def escalate_to_human(reason: str | None = None, order: Which = None) -> str:
        """Hand the conversation to a person."""
        return "A person will take over."

    reads: list[Callable[..., str]] = [list_orders, get_order, track_delivery, search_policy]
    return [
        *(tool(_contained(read), read_only=True) for read in reads),
        tool(escalate_to_human, read_only=True),
        *(
            prepared(_contained(action), carry_out, approval=True, idempotent=True)
            for action in (start_return, cancel_order)
        ),
    ]


def fault(error: Exception) -> str:
    """Describe a fault in the shop's own system, for a ticket."""
    return error_text(error, 300)


def _customer(call: ToolContext) -> str:
    return str(call.context["customer_id"])


def _units(items: list[Units] | str | None) -> Sequence[Units]:
    if isinstance(items, str):
        return [] if items in ("", "all") else [Units(item=name) for name in items.split(", ")]
    return items or []


def _contained(function: Callable[P, T]) -> Callable[P, T]:
    """Turn a fault in the shop's own system into a hand-off, not into words for the customer."""

    @wraps(function)
    def contained(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except ToolError:
            raise
        except Exception as error:
            raise NeedsPerson(fault(error)) from error

    return contained
