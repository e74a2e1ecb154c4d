"""The agent that the cluster's workers run. Its model is simulated: it waits, then follows a rule.

A message is an order's id followed by the tools to call, such as "order-7 look_up refund".
Each action appends a line to the file named by LEDGER.
"""

import asyncio
import os
import random
import time
from pathlib import Path

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from loopcap import Agent, tool
from loopcap.models.native import NativeModel
from loopcap.notes import request_index
from loopcap.testing.scripted import call, check_history


class SimulatedModel(NativeModel):
    @property
    def _llm_type(self):
        return "simulated"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        check_history(messages)
        request, *since = messages[request_index(messages) :]
        order_id, *tools = request.text.split()
        if left := tools[sum(message.type == "tool" for message in since) :]:
            reply = AIMessage("", tool_calls=[call(left[0], order_id=order_id)])
        else:
            reply = AIMessage(f"Done: {request.text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        # With no spread, runs would start and end in waves.
        await asyncio.sleep(float(os.environ["MODEL_SECONDS"]) * random.uniform(0.25, 1.75))
        return self._generate(messages)


def act(name, order_id):
    """Take effect halfway through, so that a cut-off action may or may not have happened."""
    half = float(os.environ["ACTION_SECONDS"]) / 2
    time.sleep(half)
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        ledger.write(f"{name} {order_id}\n")
    time.sleep(half)
    return "ok"


@tool(read_only=True)
def look_up(order_id: str) -> str:
    """Return about 1 kB on an order."""
    return f"{order_id} is on its way. " * 40


@tool
def notify(order_id: str) -> str:
    """Write to the customer."""
    return act("notify", order_id)


@tool
def restock(order_id: str) -> str:
    """Put the goods back on the shelf."""
    return act("restock", order_id)


@tool(approval=True)
def refund(order_id: str) -> str:
    """Pay the money back."""
    return act("refund", order_id)


agent = Agent([look_up, notify, restock, refund], model=SimulatedModel())
