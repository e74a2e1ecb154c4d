"""`support_agent`: one agent for all of a shop's customers."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Unpack

from loopcap import Agent, Budget, user_code
from loopcap.agents.support.graph import MAX_ITERATIONS, SupportFlow
from loopcap.agents.support.prompts import INSTRUCTIONS
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.orders import OrderBackend
from loopcap.agents.support.shop.policies import Policies
from loopcap.agents.support.shop.rules import Rules, ShippingRefund, read_limit
from loopcap.agents.support.shop.sample import SampleBackend
from loopcap.agents.support.shop.sql import OWN, SAMPLE, SqlBackend
from loopcap.agents.support.tools import support_tools
from loopcap.errors import UsageError
from loopcap.flow import AgentOptions, with_flow
from loopcap.store.database import Database


def support_agent(
    *,
    sample: bool = False,
    backend: OrderBackend | str | None = None,
    return_days: int = Rules.return_days,
    returnable: Sequence[str] = Rules.returnable,
    cancellable: Sequence[str] = Rules.cancellable,
    refund_shipping: ShippingRefund = Rules.refund_shipping,
    approve_above: Decimal | float | str | None = None,
    **options: Unpack[AgentOptions],
) -> Agent:
    """A shop's support agent. Name the customer with `run(..., context={"customer_id": ...})`.

    Orders come from `loopcap shop import`, from the `sample` shop, or from a `backend`, which is
    an `OrderBackend` or `FILE.py:NAME`. `returnable` and `cancellable` list order statuses.
    Once an order's refunds would pass `approve_above`, they wait for `loopcap shop approve`.
    """
    if sample and backend is not None:
        raise UsageError("The sample shop has its own orders. Give the sample or a backend.")
    limit = read_limit(approve_above)
    rules = Rules(return_days, tuple(returnable), tuple(cancellable), refund_shipping, limit)
    db, shop = Database.open(options.get("db")), SAMPLE if sample else OWN
    desk = Desk(db, SampleBackend(db) if sample else load_backend(backend, db), rules, shop)
    tools = support_tools(desk, Policies(db, shop))
    options["budget"] = options.get("budget") or Budget(cycles=MAX_ITERATIONS)
    agent: Agent = Agent(tools, instructions=INSTRUCTIONS, **options)
    named = user_code.absolute(backend) if isinstance(backend, str) else None
    remembered: dict[str, Any] = {"sample": sample, "backend": named, "return_days": return_days}
    remembered |= {"returnable": list(returnable), "cancellable": list(cancellable)}
    remembered["refund_shipping"] = refund_shipping
    remembered["approve_above"] = None if limit is None else str(limit)
    is_portable = backend is None or named is not None  # No other process has a backend object.
    flow = SupportFlow(desk)
    return with_flow(agent, flow, name="support", options=remembered, is_portable=is_portable)


def load_backend(given: OrderBackend | str | None, db: Database) -> OrderBackend:
    if given is None:
        return SqlBackend(db)
    found = user_code.load_object(given) if isinstance(given, str) else given
    if isinstance(found, type) or not isinstance(found, OrderBackend):
        raise UsageError(
            f"{given} is not an OrderBackend. Give an object, not a class, with the methods "
            "orders, tracking and submit."
        )
    return found
