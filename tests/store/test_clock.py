"""The database's clock jumps, either way."""

import json
import time

import pytest
import sqlalchemy as sa

from loopcap import Agent
from loopcap.agents.support import tickets, webhook
from loopcap.outcome import Ticket
from loopcap.store import inbox, leases, outbox, threads
from loopcap.store.backlog import due_threads
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.store.schema import threads as thread_rows
from loopcap.store.tickets import file
from loopcap.testing import ScriptedModel
from tests.server.harness import eventually


@pytest.fixture
def store(either_db):
    return Database.open(either_db)


@pytest.fixture
def jump(monkeypatch):
    def by(seconds):
        before = Database.now.fget
        monkeypatch.setattr(Database, "now", property(lambda db: before(db) + seconds))

    return by


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_a_dead_holders_thread_is_taken_over(store, jump, short_leases, seconds):
    inbox.submit(store, inbox.Message("t", "Hi"), Spec(name="agent"))
    with store.write() as connection:
        until = store.now + leases.LEASE_SECONDS
        connection.execute(thread_rows.update().values(holder="elsewhere 1", lease_until=until))
    jump(seconds)
    assert due_threads(store, ["agent"]) == ["t"]
    eventually(lambda: leases.acquire(store, "t"), 10).release()


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_a_live_holder_keeps_its_thread(store, jump, seconds):
    inbox.submit(store, inbox.Message("t", "Hi"), Spec(name="agent"))
    lease = leases.acquire(store, "t")
    jump(seconds)
    assert leases.acquire(store, "t") is None
    lease.renew()
    assert due_threads(store, ["agent"]) == []
    lease.release()


def test_a_conversation_keeps_its_order(store, jump):
    agent = Agent(model=ScriptedModel("A", "B"), db=store)
    first = agent.run("One", thread_id="t")
    with store.write() as connection:
        run = threads.run_record(connection, first.run_id)
        file(store, connection, run, Ticket(id="T-1", summary="Help"))
    jump(-3600)
    tickets.reply(store, tickets.list_tickets(store)[0].id, "Two")
    jump(-3600)
    last = agent.run("Three", thread_id="t")
    assert [m.text for m in tickets.conversation(store, "t")] == ["One", "A", "Two", "Three", "B"]
    assert [m.text for m in tickets.unread_replies(store, last.run_id)] == ["Two"]


def test_webhook_events_keep_their_order_and_their_retries(store, jump, monkeypatch):
    monkeypatch.setenv(outbox.URL_VARIABLE, "http://127.0.0.1/unused")
    monkeypatch.setenv(webhook.SECRET_VARIABLE, "secret")
    sent, now = [], time.time_ns()
    monkeypatch.setattr(webhook, "_post", lambda *args: sent.append(json.loads(args[-1])) or "")
    for number, hours in enumerate([0, -1, -2]):
        monkeypatch.setattr(time, "time_ns", lambda hours=hours: now + hours * 3600 * 10**9)
        with store.write() as connection:
            outbox.enqueue(connection, "event", {"number": number})
            connection.execute(sa.update(outbox.outbox).values(attempts=3, due_at=store.now + 30))
    assert webhook.deliver(store) == 0
    jump(-600)
    webhook.deliver(store)
    assert [event["data"]["number"] for event in sent] == [0, 1, 2]
