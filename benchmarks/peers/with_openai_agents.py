"""The OpenAI Agents SDK, with a SQLite session, and its saved state for approvals."""

import asyncio
from typing import Any

import agents
import openai.resources.chat
from agents.extensions import ToolOutputTrimmer

from benchmarks.peers.job import INSTRUCTIONS, NEEDS_APPROVAL, RETRIES, TIMEOUTS, End, Job


def build(job: Job) -> agents.Agent:
    client = openai.AsyncOpenAI(base_url=job.url, api_key="none", max_retries=0)
    tools = [
        agents.function_tool(
            f, needs_approval=f.__name__ == NEEDS_APPROVAL, timeout=TIMEOUTS.get(f.__name__)
        )
        for f in job.tools
    ]
    retry = agents.ModelRetrySettings(max_retries=RETRIES, policy=lambda _: True)
    return agents.Agent(
        "shop",
        instructions=INSTRUCTIONS,
        tools=tools,
        model=agents.OpenAIChatCompletionsModel(job.model, client),
        model_settings=agents.ModelSettings(retry=retry),
    )


async def run(job: Job, agent: agents.Agent, given: Any) -> End:
    config = agents.RunConfig(
        tracing_disabled=True,
        tool_not_found_behavior="return_error_to_model",
        call_model_input_filter=ToolOutputTrimmer(recent_turns=1),
    )
    session = agents.SQLiteSession("t", job.db)
    async with asyncio.timeout(job.seconds):
        result = await agents.Runner.run(
            agent, given, max_turns=job.cycles, run_config=config, session=session
        )
    if result.interruptions:
        (job.folder / "state.json").write_text(result.to_state().to_string())
        return End("waiting", pending=[call.call_id for call in result.interruptions])
    return End("answered", result.final_output)


async def send(job: Job, message: str) -> End:
    return await run(job, build(job), message)


async def resume(job: Job, verdict: str | None, call_id: str) -> End:
    agent = build(job)
    if verdict is None:
        return await run(job, agent, [])  # After a crash, the session is all that there is.
    state = await agents.RunState.from_string(agent, (job.folder / "state.json").read_text())
    call = {call.call_id: call for call in state.get_interruptions()}[call_id]
    getattr(state, verdict)(call)
    return await run(job, agent, state)
