import pytest
import sqlalchemy as sa

from loopcap import Agent, tool
from loopcap.store import inbox, leases
from loopcap.store.backlog import due_runs, due_threads
from loopcap.store.database import Database
from loopcap.store.decisions import Decisions, decide
from loopcap.store.records import Spec
from loopcap.store.schema import runs, threads
from loopcap.testing import ScriptedModel, call


@tool(approval=True)
def refund() -> str:
    """Refund."""
    return "ok"


@tool
def charge() -> str:
    """Charge."""
    raise OSError("the line went dead")


@pytest.fixture
def store(either_db):
    return Database.open(either_db)


def ran(store, reply):
    return Agent([refund, charge], model=ScriptedModel(reply), db=store).run("Hi", thread_id="t")


def queue(store, thread_id="t", agent="agent"):
    inbox.submit(store, inbox.Message(thread_id, "Hi"), Spec(name=agent))


def due(store):
    return due_threads(store, ["agent"])


def test_a_thread_is_due_once_however_many_messages_it_has(store):
    for thread_id in "abab":
        queue(store, thread_id)
    assert due(store) == ["a", "b"]
    assert due_threads(store, ["agent"], limit=1) == ["a"]


@pytest.mark.parametrize("reply", ["Hello.", call("refund"), call("charge")])
def test_a_run_that_is_over_or_waits_is_not_due(store, reply):
    ran(store, reply)
    assert due(store) == []


def test_a_decision_makes_a_waiting_run_due(store):
    approval = Decisions(approve=[ran(store, call("refund")).pending[0].id])
    decide(store, "t", approval, None)
    assert due(store) == ["t"]


def test_a_cancel_makes_a_waiting_run_due(store):
    ran(store, call("refund"))
    inbox.ask_cancel(store, "t")
    assert due(store) == ["t"]


def test_a_cancelled_run_with_an_action_in_doubt_is_not_due(store):
    ran(store, call("charge"))
    assert Agent(model=ScriptedModel(), db=store).cancel("t").pending
    assert due(store) == []


@pytest.mark.parametrize(("asked", "wanted"), [("refund", ["t"]), ("charge", [])])
def test_a_message_supersedes_an_approval_but_waits_behind_a_doubt(store, asked, wanted):
    ran(store, call(asked))
    queue(store)
    assert due(store) == wanted


def test_only_the_agent_whose_turn_it_is_sees_the_thread(store):
    queue(store, agent="other")
    queue(store)
    assert (due(store), due_threads(store, ["other"])) == ([], ["t"])


def test_a_held_thread_is_due_when_its_lease_ends_and_then_comes_first(store):
    queue(store, "older")
    queue(store)
    lease = leases.acquire(store, "t")
    assert due(store) == ["older"]
    lease.release()
    with store.write() as connection:
        connection.execute(runs.update().filter_by(thread_id="t").values(status="running"))
        connection.execute(threads.update().values(holder="gone", lease_until=store.now - 1))
    assert [run[:2] for run in due_runs(store, ["agent"])] == [("t", True), ("older", False)]


def test_waiting_runs_are_never_read(store):
    ran(store, call("refund"))
    with store.write(bulk=True) as connection:
        thread, run = (connection.execute(t.select()).mappings().one() for t in (threads, runs))
        ids = [{"id": str(number)} for number in range(2000)]
        connection.execute(threads.insert(), [{**thread, **new} for new in ids])
        connection.execute(runs.insert(), [{**run, **new, "thread_id": new["id"]} for new in ids])
        connection.exec_driver_sql("ANALYZE")
    sent = []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *args: sent.append(args[2:4]))
    assert due(store) == []
    statement, values = sent[-1]
    with store.read() as connection:
        explain = "EXPLAIN QUERY PLAN" if store.is_sqlite else "EXPLAIN"
        plan = connection.exec_driver_sql(f"{explain} {statement}", values).all()
    assert "ix_runs_work" in str(plan)
