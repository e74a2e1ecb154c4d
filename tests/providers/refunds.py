"""The agent of the contract test. As a program, it approves the refund and is then killed."""

import os
import signal
import sys
from pathlib import Path

from pydantic import BaseModel

from loopcap import Agent, Budget, tool


class Receipt(BaseModel):
    order: str
    refunded: bool


def refunds_agent(model, db, ledger, *, dies=False, **options):
    @tool(read_only=True)
    def get_order(order: str) -> str:
        """Look up an order."""
        return f"Order {order} came broken."

    @tool(approval=True)
    def refund(order: str) -> str:
        """Refund an order."""
        with Path(ledger).open("a") as file:
            print(order, file=file)
        return f"Refunded {order}."

    @tool(read_only=True)
    def track(order: str) -> str:
        """Follow a refund."""
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        return "The money has arrived."

    options = {"output_type": Receipt, "budget": Budget(cycles=12), **options}
    return Agent([get_order, refund, track], instructions="Help.", model=model, db=db, **options)


if __name__ == "__main__":
    *arguments, call_id = sys.argv[1:]
    refunds_agent(*arguments, dies=True).resume("t", approve=call_id)
