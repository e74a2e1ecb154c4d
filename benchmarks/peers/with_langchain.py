"""LangChain's `create_agent`, with its middleware and the SQLite saver."""

import asyncio
from typing import Any

import openai.resources.chat  # noqa: F401 (before the fork, so that it is loaded once)
from langchain.agents import create_agent, middleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from benchmarks.peers.job import INSTRUCTIONS, MAX_CALLS, NEEDS_APPROVAL, RETRIES, End, Job


def guards(job: Job) -> list[Any]:
    clearing = middleware.ClearToolUsesEdit(trigger=job.window, keep=0)
    return [
        # The limit for a run starts again at each approval, and the one for a thread does not.
        middleware.ModelCallLimitMiddleware(
            run_limit=job.cycles, thread_limit=job.cycles * job.messages
        ),
        middleware.ToolCallLimitMiddleware(run_limit=MAX_CALLS),
        middleware.ModelRetryMiddleware(
            max_retries=RETRIES, retry_on=(Exception,), on_failure="error"
        ),
        middleware.ToolErrorMiddleware(lambda error, _: f"Error: {error}"),
        middleware.ContextEditingMiddleware(edits=[clearing]),
        middleware.HumanInTheLoopMiddleware({NEEDS_APPROVAL: True}),
    ]


async def run(job: Job, given: Any) -> End:
    model = ChatOpenAI(model=job.model, base_url=job.url, api_key="none", max_retries=0)
    async with AsyncSqliteSaver.from_conn_string(job.db) as saver, asyncio.timeout(job.seconds):
        agent = create_agent(
            model, job.tools, system_prompt=INSTRUCTIONS, middleware=guards(job), checkpointer=saver
        )
        final = await agent.ainvoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")
    if interrupts := final.get("__interrupt__"):
        return End("waiting", pending=[interrupt.id for interrupt in interrupts])
    answer = final["messages"][-1].text
    return End("stopped" if answer.startswith("Model call limits") else "answered", answer)


async def send(job: Job, message: str) -> End:
    return await run(job, {"messages": [("user", message)]})


async def resume(job: Job, verdict: str | None, call_id: str) -> End:
    return await run(job, verdict and Command(resume={call_id: {"decisions": [{"type": verdict}]}}))
