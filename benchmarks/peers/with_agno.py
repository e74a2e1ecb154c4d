"""agno, with SQLite, a checkpoint after each turn, and its ways of shrinking a prompt."""

import asyncio

import openai.resources.chat  # noqa: F401 (before the fork, so that it is loaded once)
from agno.agent import Agent, RunOutput
from agno.compression.manager import CompressionManager
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.run.base import RunStatus
from agno.tools import tool

from benchmarks.peers.job import INSTRUCTIONS, MAX_CALLS, NEEDS_APPROVAL, RETRIES, End, Job


def build(job: Job) -> Agent:
    def model(name: str) -> OpenAILike:
        return OpenAILike(id=name, base_url=job.url, api_key="none", max_retries=0, retries=RETRIES)

    compresses = job.window < Job.window  # It cannot do both, so each case gets the better one.
    # The summaries come from another model, so they do not count as the agent's requests.
    compression = CompressionManager(model("answer"), compress_tool_results_limit=1)
    return Agent(
        id="shop",
        session_id="t",
        model=model(job.model),
        instructions=INSTRUCTIONS,
        tools=[tool(requires_confirmation=f.__name__ == NEEDS_APPROVAL)(f) for f in job.tools],
        db=SqliteDb(db_file=job.db),
        checkpoint="tool-batch",
        add_history_to_context=True,
        num_history_runs=10,
        tool_call_limit=min(job.cycles, MAX_CALLS),  # It has no limit on model turns.
        offload_tool_results=not compresses,
        compress_tool_results=compresses,
        compression_manager=compression if compresses else None,
        retries=1,  # of the whole run, for errors that the model's own retries pass over
        telemetry=False,
    )


def end_of(output: RunOutput) -> End:
    if output.is_paused:
        return End("waiting", pending=[need.id for need in output.active_requirements])
    status = "answered" if output.status == RunStatus.completed else "stopped"
    return End(status, str(output.content or ""))


async def send(job: Job, message: str) -> End:
    async with asyncio.timeout(job.seconds):
        return end_of(await build(job).arun(message))


async def resume(job: Job, verdict: str | None, call_id: str) -> End:
    agent = build(job)
    if not (session := agent.get_session("t")):
        return End("stopped", "nothing was saved")
    last = session.runs[-1]
    if verdict:
        need = {need.id: need for need in last.active_requirements}[call_id]
        (need.confirm if verdict == "approve" else need.reject)()
    async with asyncio.timeout(job.seconds):
        output = await agent.acontinue_run(
            run_id=last.run_id, session_id="t", requirements=last.requirements if verdict else None
        )
    return end_of(output)
