"""Small shops for tests."""

from datetime import UTC, datetime, timedelta

from loopcap.agents.support.agent import support_agent
from loopcap.agents.support.shop import choosing, importing
from loopcap.agents.support.shop.desk import Desk
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.agents.support.shop.rules import Rules
from loopcap.agents.support.shop.sql import SqlBackend
from loopcap.testing import ScriptedModel
from tests.profiles import WEAK

HEADINGS = "order_id,customer_id,status,placed_at,delivered_at,item,quantity,price"


def ago(days):
    return (datetime.now(UTC) - timedelta(days)).date().isoformat()


def row(item="Mug", status="delivered", order="A-100", quantity=1, price="5.00", days=2):
    return f"{order},ann,{status},{ago(days + 3)},{ago(days)},{item},{quantity},{price}"


def load(database, folder, *rows, reopen=False, **reading):
    (path := folder / "orders.csv").write_text("\n".join([HEADINGS, *rows]), encoding="utf-8")
    return importing.store(
        database, importing.read_files([path], Reading(**reading)), reopen=reopen
    )


def own_desk(database, **rules):
    return Desk(database, SqlBackend(database), Rules(**rules))


def propose(desk, kind, order=None, customer="ann", **counts):
    if kind == "cancellation":
        return choosing.propose_cancellation(desk, customer, order)
    wanted = [choosing.Units(item=name, quantity=count) for name, count in counts.items()]
    return choosing.propose_return(desk, customer, order, wanted)


def act(desk, kind, order, key="key", customer="ann", **counts):
    return desk.carry_out(customer, propose(desk, kind, order, customer, **counts), key)


class SmallModel(ScriptedModel):
    """Writes under a grammar, as the embedded model does."""

    def describe(self):
        return WEAK


def reads(*requests, language="English"):
    return "".join([language, *(f"\n- its gist => {request}" for request in requests)])


class Chat:
    """A customer's thread with an agent whose model follows a script."""

    def __init__(self, db, *script, customer="c1", thread="t", model=None, **options):
        self.model = model or ScriptedModel(*script)
        self.agent = support_agent(model=self.model, db=db, **(options or {"sample": True}))
        self.customer, self.thread = customer, thread

    def say(self, text):
        return self.agent.run(text, thread_id=self.thread, context={"customer_id": self.customer})
