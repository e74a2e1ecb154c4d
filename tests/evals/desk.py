"""An agent whose tools note what really ran, and models to drive it."""

from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator

from loopcap import Agent, tool
from loopcap.testing import ScriptedModel, evaluate


class Desk:
    def __init__(self):
        self.ran = []

        @tool(read_only=True)
        def get_order(order_id: str) -> str:
            """Look an order up."""
            self.ran.append(f"get {order_id}")
            return "It came to 25 dollars."

        @tool(approval=True)
        def refund(order_id: str, amount: int = 25) -> str:
            """Refund an order."""
            self.ran.append(f"refund {order_id}")
            return "Really refunded."

        def ship(
            country: Annotated[str, AfterValidator(str.lower)] = "se",
            day: date | None = None,
            speed: Literal["slow", "fast"] = "slow",
            insured: bool = False,
            items: list[str] | None = None,
            version: str = "",
        ) -> str:
            """Ship a parcel."""
            self.ran.append("ship")
            return "Really shipped."

        self.tools = [get_order, refund, ship]

    def agent(self, *replies, **options):
        return Agent(self.tools, model=ScriptedModel(*replies), **options)

    def trial(self, case, *replies, **options):
        """Return the one try of a case, whose message does not matter."""
        case = case if "turns" in case else {"message": "Go", **case}
        return evaluate(self.agent(*replies), case, **options).results[0].trials[0]


def answering(reply):
    """A model that gives every prompt's last message to a function."""
    return ScriptedModel(*[lambda prompt: reply(prompt[-1].text)] * 500)
