from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.harness import Client, command

RUNS, STEPS = 200, 2
# No tool returns until every run has reached one, so all are in flight at once.
AGENT = f"""
import asyncio
from loopcap import Agent, ToolContext, tool

arrived, everyone = set(), asyncio.Event()

@tool(read_only=True, timeout=120)
async def look(item: str, call: ToolContext) -> str:
    "Look at an item."
    arrived.add(call.run_id)
    if len(arrived) == {RUNS}:
        everyone.set()
    await everyone.wait()
    return call.run_id

crowd = Agent([look])
"""


@pytest.mark.slow
def test_200_concurrent_runs_finish_and_lose_no_event(db, tmp_path, provider):
    (tmp_path / "crowd.py").write_text(AGENT)
    model = ["--model", f"openai:steps-{STEPS}@crowd", "--base-url", f"{provider.url}/v1"]
    with command(f"{tmp_path / 'crowd.py'}:crowd", "--db", db, *model) as (_, api, _):

        def follow(number):
            with Client(api.url) as client:
                client.timeout = 150
                run, seen = client.say("go", wait=0, agent="crowd"), []
                for numbered in client.events(run):
                    seen.append(numbered)
                    if numbered[0] == 1 + number % 6:  # Each drops its stream once, and comes back.
                        break
                return run, [*seen, *client.events(run, after=seen[-1][0])]

        with ThreadPoolExecutor(RUNS) as pool:
            results = list(pool.map(follow, range(RUNS)))

    step = ["model_called", "tool_called", "tool_finished"]
    expected = list(enumerate(["run_started", *step * STEPS, "model_called"], 1))
    assert len({run["run_id"] for run, _ in results}) == RUNS
    for run, events in results:
        assert [(number, event["type"]) for number, event in events if number] == expected
        outcome = events[-1][1]["outcome"]
        assert outcome["status"] == "answered"
        assert [call["result"] for call in outcome["evidence"]] == [run["run_id"]] * STEPS
