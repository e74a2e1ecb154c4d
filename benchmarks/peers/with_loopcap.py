"""loopcap, with its defaults. It is not told the model's window."""

from benchmarks.peers.job import INSTRUCTIONS, NEEDS_APPROVAL, READ_ONLY, TIMEOUTS, End, Job
from loopcap import Agent, Budget, Outcome, load_model, tool


def build(job: Job) -> Agent:
    tools = [
        tool(
            function,
            read_only=function.__name__ in READ_ONLY,
            approval=function.__name__ == NEEDS_APPROVAL,
            timeout=TIMEOUTS.get(function.__name__),
        )
        for function in job.tools
    ]
    model = load_model(f"openai:{job.model}", job.url)
    budget = Budget(cycles=job.cycles, seconds=job.seconds)
    return Agent(tools, instructions=INSTRUCTIONS, model=model, budget=budget, db=job.db)


def end_of(outcome: Outcome) -> End:
    status = outcome.status if outcome.status in ("answered", "waiting") else "stopped"
    return End(status, outcome.answer, [call.id for call in outcome.pending])


async def send(job: Job, message: str) -> End:
    return end_of(await build(job).arun(message, thread_id="t"))


async def resume(job: Job, verdict: str | None, call_id: str) -> End:
    return end_of(await build(job).aresume("t", **({verdict: call_id} if verdict else {})))
