"""A shop's own FastAPI application, with an agent inside it.

    uvicorn examples.application:app

The X-User header stands in for your sign-in. Let only staff reach /decisions.
"""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import FastAPI, Header, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from loopcap import Agent, Ask, LoopcapError, Outcome, RunContext, ToolContext, ToolError, tool

pool = sa.create_engine(os.environ.get("SHOP_DB", "sqlite:///shop.db"))
with pool.begin() as setup:
    setup.exec_driver_sql("CREATE TABLE IF NOT EXISTS refunds (owner TEXT, order_id TEXT)")


class Receipt(BaseModel):
    order_id: str
    refunded: bool


def without_cards(text: str) -> str:
    return re.sub(r"\b\d(?:[ -]?\d){12,18}\b", "[card]", text)


class HideCards:
    """Keeps card numbers from the model and from the database."""

    def on_message(self, ctx: RunContext, text: str) -> str:
        return without_cards(text)

    def wrap_tool_call(self, ctx: RunContext, call: Any, call_next: Callable[..., str]) -> str:
        return without_cards(call_next(call))


@tool(approval=True)
def refund(order_id: str, ctx: ToolContext) -> str:
    """Refund an order."""
    row = {"owner": ctx.owner, "order_id": order_id}
    with ctx.deps.begin() as shop:
        same = "owner = :owner AND order_id = :order_id"
        if shop.scalar(sa.text(f"SELECT count(*) FROM refunds WHERE {same}"), row):
            raise ToolError(f"Order {order_id} is already refunded.")
        shop.execute(sa.text("INSERT INTO refunds VALUES (:owner, :order_id)"), row)
    return f"Order {order_id} is refunded."


@tool(read_only=True)
def ask_customer(question: str) -> str:
    """Ask the customer for something that you need, such as an order's number."""
    raise Ask(question)


billing = Agent([refund], name="billing", instructions="You refund orders.")
agent = Agent(
    [ask_customer, billing.as_tool("Refunds an order, given its number.")],
    name="shop",
    deps=pool,
    hooks=[HideCards()],
    output_type=Receipt,
)

app = FastAPI()
User = Annotated[str, Header(alias="X-User")]


class Said(BaseModel):
    text: str


class Decided(BaseModel):
    approve: list[str] = []
    reject: list[str] = []
    done: list[str] = []
    retry: list[str] = []


@app.post("/threads/{thread}")
async def send(thread: str, said: Said, user: User) -> Outcome[Receipt]:
    return await agent.arun(said.text, thread_id=thread, owner=user)


@app.post("/threads/{thread}/answers/{question}")
def answer(thread: str, question: str, said: Said, user: User) -> Outcome[Receipt]:
    agent.history(thread, owner=user)  # Refuses anyone else's thread.
    return agent.resume(thread, answers={question: without_cards(said.text)}, by=user)


@app.post("/threads/{thread}/decisions")
async def decide(thread: str, decided: Decided, user: User) -> Outcome[Receipt]:
    """With no decision, this goes on after a crash."""
    return await agent.aresume(thread, **decided.model_dump(), by=user)


@app.delete("/me")
def erase(user: User) -> int:
    return agent.delete(owner=user)


@app.exception_handler(LoopcapError)
def refuse(request: Request, error: LoopcapError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400)
