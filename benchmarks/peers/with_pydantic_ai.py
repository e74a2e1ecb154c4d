"""pydantic-ai, with the persistence and the limits of its official harness package."""

from typing import Any

import openai.resources.chat
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    RunUsage,
    Tool,
    ToolFailed,
    UsageLimits,
)
from pydantic_ai.capabilities import Hooks, RetryOnModelErrors
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness.compaction import ClearToolResults
from pydantic_ai_harness.step_persistence import SqliteStepStore, StepPersistence
from pydantic_ai_harness.tool_output_limits import Band, ToolOutputLimits, Truncate

from benchmarks.peers.job import (
    INSTRUCTIONS,
    MAX_CALLS,
    NEEDS_APPROVAL,
    RETRIES,
    TIMEOUTS,
    End,
    Job,
)


async def tell_the_model(*_: Any, error: Exception, **__: Any) -> None:
    raise ToolFailed(str(error))


def build(job: Job, store: SqliteStepStore) -> Agent:
    client = openai.AsyncOpenAI(base_url=job.url, api_key="none", max_retries=0)
    tools = [
        Tool(f, requires_approval=f.__name__ == NEEDS_APPROVAL, timeout=TIMEOUTS.get(f.__name__))
        for f in job.tools
    ]
    return Agent(
        OpenAIChatModel(job.model, provider=OpenAIProvider(openai_client=client)),
        instructions=INSTRUCTIONS,
        tools=tools,
        output_type=[str, DeferredToolRequests],
        retries=RETRIES,
        capabilities=[
            StepPersistence(store=store),
            RetryOnModelErrors(retry_on=(AgentRunError,), max_attempts=RETRIES + 1),
            ToolOutputLimits(bands=[Band(over=16_000, action=Truncate())]),
            ClearToolResults(max_messages=4, keep_pairs=2),
            Hooks(tool_execute_error=tell_the_model),
        ],
    )


async def run(job: Job, message: str | None, verdict: str | None = None, call_id: str = "") -> End:
    store, history = SqliteStepStore(database=job.db), []
    for earlier in await store.list_runs(conversation_id="t"):
        if snapshot := await store.latest_snapshot(run_id=earlier.run_id, include_interrupted=True):
            history = snapshot.messages
        unresolved = await store.list_unresolved_tool_effects(run_id=earlier.run_id)
        if unresolved and not (message or verdict):
            return End("waiting", pending=[effect.tool_call_id for effect in unresolved])
    paused = job.folder / "paused.json"  # The store takes no snapshot of a run that waits.
    if verdict in ("approve", "reject"):
        history = ModelMessagesTypeAdapter.validate_json(paused.read_bytes())
    used = 0 if message else sum(said.kind == "response" for said in history)
    decided = DeferredToolResults(approvals={call_id: verdict == "approve"})
    result = await build(job, store).run(
        message,
        message_history=history,
        deferred_tool_results=decided if verdict in ("approve", "reject") else None,
        conversation_id="t",
        usage=RunUsage(requests=used),
        usage_limits=UsageLimits(request_limit=job.cycles, tool_calls_limit=MAX_CALLS),
        timeout=job.seconds,
    )
    if isinstance(result.output, DeferredToolRequests):
        paused.write_bytes(result.all_messages_json())
        return End("waiting", pending=[call.tool_call_id for call in result.output.approvals])
    return End("answered", result.output)


async def send(job: Job, message: str) -> End:
    return await run(job, message)


async def resume(job: Job, verdict: str | None, call_id: str) -> End:
    return await run(job, None, verdict, call_id)
