"""A tiny shop for the tests of the loop: its tools record what they do."""

import sqlalchemy as sa

from loopcap import Agent, Budget, tool
from loopcap.blocking import blocking
from loopcap.store.database import Database
from loopcap.store.inbox import Message
from loopcap.testing import ScriptedModel


class Shop:
    def __init__(self, db):
        self.db = db
        self.reads = []
        self.refunds = []

        @tool(read_only=True)
        def get_order(order_id: str) -> str:
            """Return an order's status."""
            self.reads.append(order_id)
            return f"order {order_id} is shipped"

        @tool
        def refund(order_id: str, amount: float = 10) -> str:
            """Refund an order."""
            self.refunds.append((order_id, amount))
            return f"refunded {amount:g} for {order_id}"

        self.get_order, self.refund = get_order, refund

    def agent(self, *replies, tools=None, kind=Agent, budget=None, **options):
        self.model = ScriptedModel(*replies)
        tools = [self.get_order, self.refund] if tools is None else tools
        budget = Budget(**budget) if budget else None
        return kind(tools, model=self.model, db=self.db, budget=budget, **options)

    def told(self, prompt=-1):
        """The last thing that the model was told in one of its prompts."""
        return self.model.prompts[prompt][-1].text


def stored_text(db):
    """Every row of every table."""
    with Database.open(db).read() as connection:
        tables = sa.inspect(connection).get_table_names()
        return str([connection.execute(sa.text(f"SELECT * FROM {name}")).all() for name in tables])


def submit(program, db, thread_id, text, key=None, **context):
    """Store a message, and leave its run to whoever comes next."""
    return blocking(program.accept(db, Message(thread_id, text, context, key)))
