"""Workers inside the test's own event loop, on a real Temporal."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from benchmarks.cluster import until
from loopcap import Agent, Ask, ToolContext, tool
from loopcap.agent import program_of
from loopcap.inputs import message_of
from loopcap.runtime import runner
from loopcap.store import inbox, leases
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions
from loopcap.store.records import Spec, new_id
from loopcap.store.schema import runs
from loopcap.testing import ScriptedModel, call
from loopcap.worker import worker as workers
from loopcap.worker.client import connect, queue_of
from loopcap.worker.dispatcher import TemporalDispatcher
from tests.core.shop import submit

pytestmark = pytest.mark.anyio


class Site:
    """One agent under a name of its own, a server's dispatcher, and workers on demand."""

    def __init__(self, db, client, dispatcher):
        self.db, self.client, self.dispatcher = db, client, dispatcher
        self.refunds, self.may_finish = [], asyncio.Event()
        self.may_finish.set()

    def script(self, *replies, approval=False):
        async def refund(order_id: str) -> str:
            """Refund an order."""
            self.refunds.append(order_id)
            await self.may_finish.wait()
            return "a private result"

        agent = Agent([tool(refund, approval=approval)], model=ScriptedModel(*replies))
        self.program = program_of(agent)
        self.program.name = new_id("agent_")
        return self.program

    @asynccontextmanager
    async def worker(self, *programs, grace=5, concurrency=4):
        worker = workers.Worker(self.db, programs or [self.program], concurrency)
        working = asyncio.create_task(worker.run(self.client, grace))
        try:
            yield worker
        finally:
            worker.stop()
            await working

    async def send(self, text, thread_id="t"):
        run_id = submit(self.program, self.db, thread_id, text)
        await self.dispatcher.dispatch(thread_id)
        return run_id

    def outcome(self, thread_id="t"):
        return runner.outcome(self.db, thread_id)

    async def reaches(self, status, thread_id="t"):
        await until(lambda: self.outcome(thread_id).status == status, 20)
        return self.outcome(thread_id)

    @property
    def workflow(self):
        return self.client.get_workflow_handle(f"{queue_of(self.program.spec)}/t")


@pytest.fixture
async def site(postgres_url, temporal):
    db = Database.open(postgres_url)
    dispatcher = TemporalDispatcher(db, temporal.address)
    await dispatcher.start()
    yield Site(db, await connect(temporal.address), dispatcher)
    await dispatcher.stop()


@pytest.fixture
def no_sweep(monkeypatch):
    """Leave everything to Temporal, so that the sweep cannot hide a fault."""
    monkeypatch.setattr(workers.backlog, "due_runs", lambda *_: [])


async def test_a_waiting_run_holds_no_worker_and_temporal_learns_nothing(site, no_sweep):
    site.script(call("refund", order_id="private-17"), "A private answer.", approval=True)
    async with site.worker():
        await site.send("A private message.")
        pending = (await site.reaches("waiting")).pending
        await site.workflow.result()
        history = await site.workflow.fetch_history()
        site.program.decide(site.db, "t", Decisions(approve=[pending[0].id]))
        await site.dispatcher.dispatch("t")
        assert (await site.reaches("answered")).answer == "A private answer."
        await site.workflow.result()
    events = [*history.events, *(await site.workflow.fetch_history()).events]
    stored = b"".join(event.SerializeToString() for event in events)
    assert (b'"t"' in stored, b"private" in stored) == (True, False)
    assert site.refunds == ["private-17"]


async def test_a_worker_carries_an_owner_a_file_and_an_answer(site, no_sweep):
    @tool(read_only=True)
    def ask(given: ToolContext) -> str:
        """Ask for a size."""
        raise Ask(f"Which size, {given.owner}?")

    def tell(prompt):
        sent = next(message for message in prompt if message.type == "human")
        return f"{sent.content[-1]['mime_type']} {prompt[-1].text}"

    site.program = program_of(
        Agent([ask], name=new_id("a"), model=ScriptedModel(call("ask"), tell))
    )
    async with site.worker():
        await site.program.accept(
            site.db, message_of(None, "Hi", "t", owner="u1", files=b"%PDF-1.4")
        )
        await site.dispatcher.dispatch("t")
        [asked] = (await site.reaches("waiting")).pending
        site.program.decide(site.db, "t", Decisions(answers={asked.id: "M"}, by="ann"))
        await site.dispatcher.dispatch("t")
        ended = await site.reaches("answered")
    assert asked.args == {"question": "Which size, u1?"}
    assert (ended.answer, ended.decisions[0].by) == ("application/pdf M", "ann")


async def test_a_message_after_the_last_look_is_not_lost(site, no_sweep, monkeypatch):
    site.script("First.", "Second.")
    advance, late = runner.advance, ["Again."]

    async def then_a_message_comes(*args):
        await advance(*args)
        if late:
            await site.send(late.pop())
            await site.dispatcher.stop()

    monkeypatch.setattr(runner, "advance", then_a_message_comes)
    async with site.worker():
        await site.send("Hi.")
        await until(lambda: site.outcome().answer == "Second.", 20)


async def test_a_failure_is_retried_and_its_text_stays_out_of_temporal(site, no_sweep, monkeypatch):
    site.script("Hello.")
    advance, faults = runner.advance, [RuntimeError("a private detail")]

    async def failing_once(*args):
        if faults:
            raise faults.pop()
        await advance(*args)

    monkeypatch.setattr(runner, "advance", failing_once)
    async with site.worker():
        await site.send("Hi.")
        await site.reaches("answered")
        await site.workflow.result()
    history = str((await site.workflow.fetch_history()).events)
    assert ("Try again." in history, "private" in history) == (True, False)


async def test_a_run_that_was_never_dispatched_is_found(site):
    submit(site.script("Hello."), site.db, "t", "Hi.")
    async with site.worker():
        await site.reaches("answered")


async def test_a_busy_worker_takes_one_lost_run_more_and_no_others(site, monkeypatch):
    monkeypatch.setattr(workers, "LATE_SECONDS", 0)
    monkeypatch.setattr(workers, "SWEEP_SECONDS", 0.1)
    site.script(*[call("refund", order_id="17")] * 4)
    site.may_finish.clear()
    async with site.worker(concurrency=2, grace=0):
        with monkeypatch.context() as only_temporal:
            only_temporal.setattr(workers, "LATE_SECONDS", 60)
            for thread_id in "ab":
                await site.send("Refund 17.", thread_id)
            await until(lambda: len(site.refunds) == 2)
        for thread_id in "cd":
            submit(site.program, site.db, thread_id, "Refund 17.")
        await site.reaches("running", "c")
        await asyncio.sleep(0.5)
        assert site.outcome("d").status == "queued"


async def test_a_worker_full_of_late_runs_still_takes_a_dead_workers(site, monkeypatch):
    monkeypatch.setattr(workers, "LATE_SECONDS", 0)
    monkeypatch.setattr(workers, "SWEEP_SECONDS", 0.1)
    submit(site.script(call("refund", order_id="17"), "Hello."), site.db, "late", "Refund 17.")
    site.may_finish.clear()
    async with site.worker(concurrency=1, grace=0):
        await until(lambda: site.refunds)
        submit(site.program, site.db, "t", "Hi.")
        with site.db.write() as connection:
            connection.execute(runs.update().filter_by(thread_id="t").values(status="running"))
        await site.reaches("answered")


async def test_a_held_thread_takes_no_slot(site, no_sweep):
    submit(site.script("One.", "Two."), site.db, "t", "Hi.")
    lease = leases.acquire(site.db, "t")
    async with site.worker(concurrency=1):
        await site.dispatcher.dispatch("t")
        await site.dispatcher.stop()
        await site.send("Hi.", "other")
        await site.reaches("answered", "other")
        assert site.outcome().status == "queued"
        lease.release()
        await site.reaches("answered")


async def test_a_stored_run_cannot_make_a_worker_load_code(site, tmp_path):
    name = site.script("Hello.").name
    (tmp_path / "other.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    await site.send("Hi.")
    inbox.submit(
        site.db, inbox.Message("t", "Hi."), Spec(name=name, source=f"{tmp_path}/other.py:{name}")
    )
    async with site.worker():
        await site.dispatcher.stop()
        await site.workflow.result()
    assert (site.outcome().status, (tmp_path / "ran").exists()) == ("queued", False)


async def test_two_agents_on_one_thread_each_get_their_own_worker(site):
    first = site.script("From the first.")
    run_id = await site.send("One.")
    second = site.script("From the second.")
    await site.send("Two.")
    async with site.worker(first), site.worker(second):
        assert (await site.reaches("answered")).answer == "From the second."
    assert runner.outcome(site.db, "t", run_id).answer == "From the first."


async def test_the_longest_thread_id_is_dispatched(site, no_sweep):
    site.script("Hello.")
    async with site.worker():
        await site.send("Hi.", "💸" * inbox.MAX_ID_CHARS)
        await site.reaches("answered", "💸" * inbox.MAX_ID_CHARS)


async def test_a_drain_finishes_the_action_and_leaves_the_rest(site):
    site.script(call("refund", order_id="17"), "Done.")
    site.may_finish.clear()
    async with site.worker():
        await site.send("Refund 17.")
        await until(lambda: site.refunds)
        asyncio.get_running_loop().call_later(0.3, site.may_finish.set)
    left = site.outcome()
    assert (left.status, [found.ok for found in left.evidence]) == ("running", [True])
    started = time.monotonic()
    async with site.worker():
        await site.reaches("answered")
        assert time.monotonic() - started < leases.LEASE_SECONDS
    assert site.refunds == ["17"]


async def test_an_action_that_outlasts_the_grace_is_left_for_a_person(site):
    site.script(call("refund", order_id="17"))
    site.may_finish.clear()
    async with site.worker(grace=0.1):
        await site.send("Refund 17.")
        await until(lambda: site.refunds)
    async with site.worker():
        assert (await site.reaches("waiting")).pending[0].kind == "unknown"
    assert site.refunds == ["17"]


async def test_temporal_giving_up_on_an_attempt_cuts_no_action_off(site, no_sweep, monkeypatch):
    monkeypatch.setattr(workers, "_HEARTBEAT", workers._HEARTBEAT / 25)
    site.script(call("refund", order_id="17"), "Done.")
    site.may_finish.clear()
    async with site.worker():
        await site.send("Refund 17.")
        await until(lambda: site.refunds)
        await site.workflow.terminate()
        await asyncio.sleep(1)
        site.may_finish.set()
        await site.reaches("answered")


async def test_a_cancel_from_another_process_reaches_the_worker(site):
    site.script(call("refund", order_id="17"))
    site.may_finish.clear()
    async with site.worker():
        await site.send("Refund 17.")
        await until(lambda: site.refunds)
        assert (await runner.cancel(site.db, "t")).status == "cancelled"
        await site.workflow.result()
