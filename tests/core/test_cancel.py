import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from loopcap import Agent, tool
from loopcap.agent import program_of
from loopcap.blocking import uninterrupted
from loopcap.store.database import Database
from loopcap.testing import ScriptedModel, call
from tests.core.shop import submit


@pytest.fixture
def stuck():
    """A function that never returns, and an event that says that it has started."""
    started = threading.Event()

    async def wait():
        started.set()
        await asyncio.sleep(60)

    return wait, started


def cancelled_from_outside(agent, started):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.run, "Go", thread_id="t")
        assert started.wait(20)
        confirmed = agent.cancel("t")
        assert confirmed == running.result()
    return confirmed


def test_cancel_during_a_read_leaves_a_thread_that_goes_on(shop, stuck):
    wait, started = stuck
    agent = shop.agent(call("wait"), "Next", tools=[tool(wait, read_only=True)])
    outcome = cancelled_from_outside(agent, started)
    assert (outcome.status, outcome.pending) == ("cancelled", [])
    assert agent.run("Again", thread_id="t").answer == "Next"


def test_cancel_during_an_action_leaves_it_unknown_and_starts_no_other(shop, stuck):
    wait, started = stuck
    turn = [call("wait"), call("refund", order_id="1")]
    agent = shop.agent(turn, "Next", tools=[wait, shop.refund])
    outcome = cancelled_from_outside(agent, started)
    assert (outcome.status, [p.kind for p in outcome.pending]) == ("cancelled", ["unknown"])
    assert agent.run("Again", thread_id="t").status == "waiting"
    assert agent.resume("t", done=outcome.pending[0].id).answer == "Next"
    assert shop.refunds == []


def test_cancelling_the_task_cancels_the_run(shop, stuck):
    wait, started = stuck
    agent = shop.agent(call("wait"), tools=[tool(wait, read_only=True)])

    async def main():
        task = asyncio.create_task(agent.arun("Go", thread_id="t"))
        await asyncio.to_thread(started.wait, 20)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert agent.resume("t").status == "cancelled"


def test_text_that_the_user_saw_is_kept(db):
    class Halting(ScriptedModel):
        async def _astream(self, *args, **kwargs):
            yield ChatGenerationChunk(message=AIMessageChunk("Your order is"))
            await asyncio.sleep(60)

    agent = Agent(model=Halting(), db=db)
    events = agent.stream("Go", thread_id="t")
    next(event for event in events if event.type == "text_delta")
    events.close()
    outcome = agent.resume("t")
    assert outcome.status == "cancelled"
    assert outcome.answer.startswith("Your order is [cut short]")


def test_a_run_cancelled_before_it_starts_never_does(shop, db):
    agent = shop.agent()
    submit(program_of(agent), Database.open(db), "t", "Go")
    assert agent.cancel("t").status == agent.resume("t").status == "cancelled"


def test_cancel_closes_a_waiting_approval(shop):
    agent = shop.agent(
        call("refund", order_id="1"), "Next", tools=[tool(shop.refund, approval=True)]
    )
    agent.run("Go", thread_id="t")
    assert agent.cancel("t").pending == []
    assert agent.run("Again", thread_id="t").answer == "Next"
    assert (agent.cancel("t").status, shop.refunds) == ("answered", [])


def test_a_write_that_fails_during_a_cancel_logs_nothing(caplog):
    started, release = threading.Event(), threading.Event()

    def write():
        started.set()
        release.wait()
        raise OSError("too late")

    async def cancel_it():
        task = asyncio.create_task(uninterrupted(write))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.sleep(0)
        release.set()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_it())
    gc.collect()
    assert not caplog.records
