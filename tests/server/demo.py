"""A console full of made-up work, on scripted models: python -m tests.server.demo [PORT]

The runs are real. Their times, durations and token counts are then spread over a week.
"""

import operator
import random
import re
import secrets
import sys
import tempfile
import time
from contextlib import suppress
from typing import Annotated, TypedDict

import sqlalchemy as sa
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt

from loopcap import Agent, Ask, Budget, ToolError, tool
from loopcap.agent import program_of
from loopcap.agents import qa_agent, support_agent
from loopcap.notes import request_index
from loopcap.server import process
from loopcap.server.access import Tokens
from loopcap.server.limits import Limits
from loopcap.server.roster import Roster
from loopcap.server.service import Service
from loopcap.store import schema
from loopcap.store.database import Database
from loopcap.testing import ScriptedModel, call
from tests.server import agents

INVOICE = """Invoice **{0}** is paid in full.

| Item | Amount |
|---|---|
| Team plan, 12 seats | $348.00 |
| Extra storage | $20.00 |"""
HELP = "I am a script. Write *invoice*, *refund*, *credit*, *upgrade* or *export*, with a number."
REQUESTS = {
    "Show me invoice {}": 20,
    "Is invoice {} paid?": 10,
    "Please refund invoice {}, we were charged twice": 5,
    "Export the ledger for account {}": 4,
    "Upgrade account {}": 2,
    "Audit all invoices since {}": 2,
    "Break down the charges on {}": 2,
}


@tool(read_only=True)
def get_invoice(invoice: int) -> dict:
    """Look up an invoice."""
    return {"invoice": invoice, "status": "paid", "seats": 12, "lines": [348, 20]}


@tool(read_only=True)
def export_ledger(account: int) -> str:
    """Export an account's ledger."""
    raise ToolError("The ledger service is not answering.")


@tool(approval=True)
def refund(invoice: int, amount: float, reason: str) -> str:
    """Refund an invoice."""
    return f"Refunded ${amount:.2f} of invoice {invoice}."


@tool(read_only=True)
def ask_plan() -> str:
    """Ask the user which plan they want."""
    raise Ask("Which plan would you like: Team or Enterprise?")


def credit(account: int) -> str:
    """Credit an account."""
    raise ConnectionError("the connection was reset")


def script(is_child):
    def reply(prompt):
        text, last = prompt[request_index(prompt)].text.lower(), prompt[-1]
        number = int(next(iter(re.findall(r"\d+", text)), 1042))
        if "audit" in text:
            return call("get_invoice", invoice=number + len(prompt))
        if last.type != "tool":
            calls = {
                "break": RuntimeError("the provider is overloaded"),
                "refund": call("get_invoice", invoice=number),
                "credit": call("credit", account=number),
                "upgrade": call("ask_plan"),
                "export": call("export_ledger", account=number),
                "invoice": call("get_invoice", invoice=number),
            }
            if is_child:
                return call("refund", invoice=number, amount=368.0, reason="charged twice")
            return next((calls[word] for word in calls if word in text), HELP)
        if last.name == "get_invoice":
            task = f"Refund invoice {number}"
            return call("payments", task=task) if "refund" in text else INVOICE.format(number)
        if last.name == "ask_plan":
            return f"You are now on the **{last.text}** plan."
        return (
            last.text.partition("\n")[0]
            if last.status == "success"
            else "Sorry, I could not do that."
        )

    return ScriptedModel(*[reply] * 10_000)


class Post(TypedDict):
    topic: str
    notes: Annotated[list[str], operator.add]


def review(state):
    return {"notes": [interrupt(f"May I publish the post on {state['topic']!r}?")]}


def newsroom(db):
    graph = StateGraph(Post)
    for name in ("outline", "research", "find_images", "write", "publish"):
        graph.add_node(name, lambda _, name=name: {"notes": [name]})
    graph.add_node("editor_review", review)
    graph.add_edge(START, "outline")
    for name in ("research", "find_images"):
        graph.add_edge("outline", name).add_edge(name, "write")
    graph.add_edge("publish", END).add_edge("editor_review", "publish")
    graph.add_conditional_edges(
        "write",
        lambda state: "editor_review" if "prices" in state["topic"] else "publish",
        ["editor_review", "publish"],
    )
    return Agent.from_graph(
        graph,
        name="newsroom",
        db=db,
        input=lambda message, _: {"topic": message},
        answer=lambda state: f"Published: {state['topic']}",
    )


def populated(db, threads=120):
    """Return the roster of a database that now holds a week's work."""
    payments = Agent([refund], name="payments", model=script(True)).as_tool("Pays refunds.")
    tools = [get_invoice, export_ledger, credit, ask_plan, payments]
    options = {"budget": Budget(cycles=6), "price": (3, 15), "db": db}
    billing = Agent(tools, name="billing", model=script(False), **options)
    shop = support_agent(sample=True, model=agents.shop_model(), db=db)
    qa = qa_agent(sample=True, model=agents.by_keyword({"": call("list_problem_tests")}), db=db)
    posts, rng = newsroom(db), random.Random(7)
    for _ in range(threads):
        text = rng.choices(list(REQUESTS), list(REQUESTS.values()))[0]
        who = {"owner": rng.choice(["acme", "globex", "initech"]), "context": {"plan": "team"}}
        run = billing.run(text.format(rng.randrange(1000, 9999)), **who)
        for asked in run.pending:
            said = {"answers": {asked.id: "Team"}} if asked.kind == "question" else {}
            edit = {"edit": {asked.id: asked.args | {"amount": 184.0}}}
            billing.resume(run.thread_id, by="operator", **(said or edit))
    posts.run("Release notes for March")
    qa.run("Which tests are flaky?")
    for customer in ("c1", "c2"):
        shop.run("Where is my lamp?", context={"customer_id": customer})
    spread_out(Database.open(db), rng)
    for text in ("Let me talk to a person", "It is about the lamp: it arrived broken."):
        shop.run(text, thread_id="lamp", context={"customer_id": "c1"})
    for text in ("Refund invoice 9007199254740993", "Refund invoice 2210", "Credit account 77"):
        billing.run(text, owner="acme", context={"plan": "team"})
    posts.run("Our new prices")
    return Roster(map(program_of, [billing, shop, posts, qa]), ["billing"], ["ask_plan"])


def spread_out(db, rng):
    runs, threads = schema.runs, schema.threads
    with db.write() as connection:
        for run in connection.execute(sa.select(runs)).all():
            at = time.time() - rng.triangular(60, 6.7 * 86_400, 86_400)
            read, wrote = (run.progress["usage"]["cycles"] * rng.randint(*n) for n in SPENT)
            usage = {"input_tokens": read, "output_tokens": wrote, "seconds": wrote / 50}
            usage = run.progress["usage"] | usage | {"cost_usd": (3 * read + 15 * wrote) / 1e6}
            waited = run.progress["waited"] and rng.uniform(60, 3000)
            progress = run.progress | {"usage": usage, "waited": waited}
            connection.execute(
                runs.update().filter_by(id=run.id).values(created_at=at, progress=progress)
            )
            connection.execute(threads.update().filter_by(id=run.thread_id).values(updated_at=at))


SPENT = (700, 1600), (40, 160)  # tokens read and written in a cycle


def main():
    port, token = int(sys.argv[1]) if sys.argv[1:] else 0, secrets.token_urlsafe(24)
    with tempfile.TemporaryDirectory() as folder, process.listen("127.0.0.1", port) as listening:
        db, url, tokens = f"{folder}/demo.db", process.address(listening), Tokens(token)
        service = Service(Database.open(db), populated(db), tokens, Limits())

        def ready():
            print(f"Console: {url}/#token={token}")
            for agent, owner in (("support", "c1"), ("billing", "acme")):
                own = tokens.sign(owner, 86_400)[0]
                print(f"Chat as {owner}: {url}/chat?agent={agent}#token={own}", flush=True)

        with suppress(KeyboardInterrupt):
            process.Server(service, ready=ready).run([listening])


if __name__ == "__main__":
    main()
