import pytest

from loopcap.agents import docs_agent, qa_agent, support_agent
from loopcap.agents.support import tickets, webhook
from loopcap.store.database import Database
from loopcap.store.schema import metadata
from loopcap.testing import ScriptedModel, assert_replays, call
from tests.profiles import WEAK


class SmallModel(ScriptedModel):
    def describe(self):
        return WEAK


def dump(db):
    with Database.open(db).read() as connection:
        return [connection.execute(table.select()).all() for table in metadata.sorted_tables]


def test_a_return_a_ticket_an_operators_reply_and_a_hand_back(db, exported, monkeypatch):
    model = ScriptedModel(call("start_return", order="1001", items="headphones"), "Goodbye.")
    agent = support_agent(sample=True, model=model, db=db)

    def say(message):
        return agent.run(message, thread_id="t", context={"customer_id": "c1"})

    assert say("Return my headphones").status == "waiting"
    receipt = say("yes").answer
    ticket = say("Let me talk to a person").ticket
    assert say("Hello?").reason == "held"
    tickets.reply(Database.open(db), ticket.id, "All sorted.", "Sam")
    tickets.hand_back(Database.open(db), ticket.id)
    last = say("Thanks").answer
    assert "Sam wrote: All sorted." in last

    delivered, before = [], dump(db)
    monkeypatch.setattr(webhook, "deliver_soon", delivered.append)
    for today in (None, agent):
        outcomes = assert_replays(exported(), today)
        assert [outcome.reason for outcome in outcomes] == [None, "requested", "held", None]
        assert (outcomes[0].answer, outcomes[-1].answer) == (receipt, last)
    assert (delivered, dump(db)) == ([], before)


@pytest.mark.parametrize("kind", [ScriptedModel, SmallModel])
def test_the_qa_agent(db, exported, kind):
    replies = [call("list_problem_tests"), "Done."] if kind is ScriptedModel else ["List: flaky"]
    agent = qa_agent(sample=True, model=kind(*replies), db=db)
    live = agent.run("Which tests are flaky?", thread_id="t")
    assert live.evidence
    assert assert_replays(exported())[0].answer == live.answer


def test_the_docs_agent_and_its_plans(db, exported, tmp_path):
    (tmp_path / "lake.md").write_text("The lake is 143 metres deep.")
    model = ScriptedModel(call("calc", expression="143 * 2"), "It is 286.")
    agent = docs_agent(tmp_path / "lake.md", model=model, db=db)
    live = [agent.run(task, thread_id="t") for task in ("Twice 143?", "calc{2 * calc{1 + 2}}")]
    assert live[1].plan
    assert [again.output for again in assert_replays(exported())] == [run.output for run in live]
