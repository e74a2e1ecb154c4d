"""The seven tools. Each does a whole job, and its result is fit to show to the customer."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import Field

from loopcap.agents.support.shop import free_text, resolving, wording
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import Kind
from loopcap.agents.support.shop.policies import Policies
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.shop.refusals import NeedsPerson
from loopcap.agents.support.shop.resolving import Unclear, Wanted
from loopcap.errors import ToolError
from loopcap.text import brief, redact
from loopcap.tools.declare import prepared, tool
from loopcap.tools.tool import Tool, ToolContext

P = ParamSpec("P")
T = TypeVar("T")

ACTIONS: dict[str, Kind] = {"start_return": "return", "cancel_order": "cancellation"}

Which = Annotated[
    str | None,
    Field(description='An order number, an item\'s name, or "last". Leave out if not said.'),
]
Items = Annotated[
    str | None,
    Field(description='Names, with a count if fewer than all ("1 mug, lamp"), or "all".'),
]


def support_tools(desk: Desk, policies: Policies) -> list[Tool]:
    def list_orders(call: ToolContext) -> str:
        """List the customer's orders with their items and status."""
        orders = desk.orders(call.context["customer_id"])
        return f"Your orders:\n{wording.listing(orders)}" if orders else resolving.NO_ORDERS

    def get_order(call: ToolContext, order: Which = None) -> str:
        """Get the status, dates and total of an order."""
        return _look_up(partial(free_text.describe, desk), call, order)

    def track_delivery(call: ToolContext, order: Which = None) -> str:
        """Find where a package is, with its tracking number."""
        return _look_up(partial(free_text.track, desk), call, order)

    def start_return(call: ToolContext, order: Which = None, items: Items = None) -> dict[str, Any]:
        """Return items for a refund. This asks the customer to confirm."""
        return free_text.propose(desk, "return", *_about(call, order, items)).model_dump(
            mode="json"
        )

    def cancel_order(call: ToolContext, order: Which = None) -> dict[str, Any]:
        """Cancel an order. This asks the customer to confirm."""
        return free_text.propose(desk, "cancellation", *_about(call, order)).model_dump(mode="json")

    def carry_out(call: ToolContext, **pinned: Any) -> str:
        customer_id, proposal = call.context["customer_id"], Proposal(**pinned)
        return wording.receipt(desk.carry_out(customer_id, proposal, call.idempotency_key))

    def search_policy(call: ToolContext, question: str | None = None) -> str:
        """Quote the shop's rules on returns, refunds, shipping, warranty or payment."""
        return policies.quote(question or call.context["message"], call.context["passages"])

    def escalate_to_human(reason: str | None = None) -> str:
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


def _about(call: ToolContext, order: str | None, items: str | None = None) -> tuple[str, Wanted]:
    context = call.context
    named = (order or "").strip(), (items or "").strip()
    return context["customer_id"], Wanted(context["message"], *named, context["last_answer"])


def _look_up(find: Callable[[str, Wanted], str], call: ToolContext, order: str | None) -> str:
    try:
        return find(*_about(call, order))
    except Unclear as choices:
        return str(choices)


def _contained(function: Callable[P, T]) -> Callable[P, T]:
    """Turn a fault in the shop's own system into a hand-off, not into words for the customer."""

    @wraps(function)
    def contained(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except ToolError:
            raise
        except Exception as error:
            raise NeedsPerson(brief(redact(f"{type(error).__name__}: {error}"), 300)) from error

    return contained
