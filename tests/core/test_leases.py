import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopcap import tool
from loopcap.agent import program_of
from loopcap.errors import UsageError
from loopcap.store import leases, schema, threads
from loopcap.store.database import Database
from loopcap.testing import call
from tests.core.shop import submit


@pytest.fixture
def store(db, shop):
    shop.agent("Hi").run("Hello", thread_id="t")
    return Database.open(db)


def expire(store):
    with store.write() as connection:
        connection.execute(schema.threads.update().values(lease_until=0))


def test_a_replaced_holder_can_write_nothing(store):
    old = leases.acquire(store, "t")
    assert leases.acquire(store, "t") is None
    expire(store)
    new = leases.acquire(store, "t")
    with pytest.raises(leases.LeaseLostError), old.write():
        pass
    with pytest.raises(leases.LeaseLostError):
        old.renew()
    old.release()
    assert leases.acquire(store, "t") is None
    new.release()


def test_a_lease_is_renewed_while_a_tool_blocks_the_event_loop(store, shop, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2.0)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)

    async def hog() -> bool:
        time.sleep(2.5)  # noqa: ASYNC251
        return leases.acquire(store, "t") is None

    outcome = shop.agent(call("hog"), "Done", tools=[hog]).run("Go", thread_id="t")
    assert outcome.evidence[0].result == "true"


def test_messages_sent_at_once_are_all_answered_in_turn(shop):
    agent = shop.agent(*[lambda prompt: f"{len(prompt) // 2} before me"] * 8)
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda n: agent.run(f"Message {n}", thread_id="t"), range(8)))
    assert [outcome.input for outcome in outcomes] == [f"Message {n}" for n in range(8)]
    assert sorted(outcome.answer for outcome in outcomes) == [f"{n} before me" for n in range(8)]


def test_two_approvals_at_once_act_once(shop):
    agent = shop.agent(
        call("refund", order_id="1"), "Done", tools=[tool(shop.refund, approval=True)]
    )
    [pending] = agent.run("Go", thread_id="t").pending
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(agent.resume, "t", approve=pending.id) for _ in range(4)]
    assert sorted(type(each.exception()).__name__ for each in tries) == [
        "NoneType",
        *["UsageError"] * 3,
    ]
    assert shop.refunds == [("1", 10)]


def test_the_holder_finishes_older_runs_first(shop, store):
    agent = shop.agent("To the older", "To the newer")
    submit(program_of(agent), store, "t", "Older")
    assert agent.run("Newer", thread_id="t").answer == "To the newer"


def test_a_key_makes_a_message_count_once(shop, store):
    program = program_of(shop.agent())
    assert submit(program, store, "t", "Go", key="k") == submit(program, store, "t", "Go", key="k")
    with pytest.raises(UsageError, match="another message"):
        submit(program, store, "t", "Stop", key="k")
    with store.read() as connection:
        assert len(threads.all_runs(connection, "t")) == 2


def test_a_run_that_keeps_killing_its_process_ends(shop, store):
    agent = shop.agent()
    run_id = submit(program_of(agent), store, "t", "Go")
    with store.write() as connection:
        crashed = schema.runs.update().values(status="running", takeovers=5)
        connection.execute(crashed.where(schema.runs.c.id == run_id))
    outcome = agent.resume("t")
    assert (outcome.status, outcome.reason) == ("failed", "crashes")


def test_an_action_that_was_running_at_a_crash_is_not_run_again(shop, store):
    agent = shop.agent(call("refund", order_id="1"), tools=[tool(shop.refund, approval=True)])
    run_id = agent.run("Go", thread_id="t").run_id
    with store.write() as connection:
        connection.execute(schema.runs.update().filter_by(id=run_id).values(status="running"))
        connection.execute(schema.calls.update().values(state="running"))
    assert ([each.kind for each in agent.resume("t").pending], shop.refunds) == (["unknown"], [])
