"""One library's side of benchmarks.overhead: reads a number of steps, prints the CPU they took.

echo 100 | python -m benchmarks.peers.steps loopcap URL
"""

import gc
import sqlite3
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import cache

INSTRUCTIONS = "Help with orders."
MESSAGE = "Help me."
FOLDER = tempfile.TemporaryDirectory()
looked_up: list[str] = []


def page(order_id: str) -> str:
    """Return about 1 kB."""
    looked_up.append(order_id)
    return f"{order_id} is on its way. " * 40


# Each builds an agent, and returns a function that runs it on a new thread.


def loopcap(url: str, steps: int, db: str) -> Callable[[], str]:
    from loopcap import Agent, Budget, load_model, tool

    agent = Agent(
        [tool(page, read_only=True)],
        instructions=INSTRUCTIONS,
        model=load_model(f"openai:steps-{steps}:page", url),
        budget=Budget(cycles=steps + 2, tool_calls=steps, tokens=10**10, seconds=3600),
        db=db,
    )
    return lambda: agent.run(MESSAGE).answer


def create_agent(url: str, steps: int, db: str) -> Callable[[], str]:
    from langchain import agents
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    saver = SqliteSaver(sqlite3.connect(db, check_same_thread=False))
    saver.setup()
    model = ChatOpenAI(model=f"steps-{steps}:page", base_url=url, api_key="none")
    agent = agents.create_agent(model, [page], system_prompt=INSTRUCTIONS, checkpointer=saver)

    def run() -> str:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        final = agent.invoke({"messages": [("user", MESSAGE)]}, config, durability="sync")
        return final["messages"][-1].text

    return run


def agno(url: str, steps: int, db: str) -> Callable[[], str]:
    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike

    model = OpenAILike(id=f"steps-{steps}:page", base_url=url, api_key="none")
    agent = Agent(model=model, tools=[page], instructions=INSTRUCTIONS, telemetry=False)
    return lambda: agent.run(MESSAGE).content


LIBRARIES = {build.__name__: build for build in (loopcap, create_agent, agno)}


@cache
def agent_for(library: str, url: str, steps: int) -> Callable[[], str]:
    return LIBRARIES[library](url, steps, f"{FOLDER.name}/{library}-{steps}.db")


def cpu_seconds(library: str, url: str, steps: int) -> float:
    run = agent_for(library, url, steps)
    looked_up.clear()
    gc.collect()
    started = time.process_time()
    answer = run()
    spent = time.process_time() - started
    if (answer, len(looked_up)) != ("All done.", steps):
        sys.exit(f"{library} made {len(looked_up)} of {steps} steps and said {answer[:300]!r}")
    return spent


if __name__ == "__main__":
    for line in sys.stdin:
        print(cpu_seconds(sys.argv[1], sys.argv[2], int(line)), flush=True)
