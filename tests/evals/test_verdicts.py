import pytest
from pydantic import BaseModel

from loopcap import Agent, Budget
from loopcap.agents import support_agent
from loopcap.errors import ModelError
from loopcap.models import guard
from loopcap.testing import ScriptedModel, call, evaluate
from tests.evals.desk import answering


def verdict(agent, **case):
    return evaluate(agent, {"message": "Go", **case}).results[0].trials[0].verdict


def test_a_decline_is_told_by_the_status_or_by_the_case(desk):
    shrug = {"decline_when": {"answer": "weiß nicht"}}
    assert verdict(desk.agent("It is 3."), answer=4, **shrug) == "confidently_wrong"
    assert verdict(desk.agent("Ich weiß nicht."), answer=4, **shrug) == "declined"
    assert verdict(desk.agent("I don't know."), answer=4) == "confidently_wrong"
    assert verdict(desk.agent("Ich weiß nicht."), status="declined", **shrug) == "right"
    assert verdict(desk.agent("Sure."), status="declined", **shrug) == "confidently_wrong"
    assert verdict(desk.agent(call("ship"), budget=Budget(cycles=1)), answer=4) == "declined"
    by_check = {"checks": lambda outcome: not outcome.evidence}
    assert verdict(desk.agent("Hm."), answer=4, decline_when=by_check) == "declined"


def test_a_failed_model_is_never_right(desk):
    assert verdict(desk.agent(ModelError("down")), status="declined") == "error"


def test_typed_output_reaches_tests_and_checks(desk):
    class Receipt(BaseModel):
        total: float
        note: str

    def agent():
        return desk.agent('{"total": 25, "note": "a"}', output_type=Receipt)

    assert (
        verdict(agent(), output={"total": "25"}, checks=lambda o: o.output.note == "a") == "right"
    )
    assert verdict(agent(), output={"total": {"max": 20}}) == "confidently_wrong"


CHECKS = """
    def is_short(outcome, words):
        assert len(outcome.answer.split()) <= words

    async def is_polite(outcome):
        return None if "please" in outcome.answer else "It is rude."

    def length(outcome):
        return {"length": len(outcome.answer)}

    def counts(outcome):
        return 0
"""


@pytest.mark.parametrize(
    ("check", "expected", "said"),
    [
        ("{use: checks.py:is_short, words: 2}", "right", "Passed"),
        ("{use: checks.py:is_short, words: 1}", "confidently_wrong", "assert len(outcome"),
        ("checks.py:is_polite", "confidently_wrong", "It is rude."),
        ("checks.py:length", "right", "Mean length"),
        ("checks.py:counts", "error", "crashed"),
    ],
)
def test_a_users_checks(desk, written, monkeypatch, check, expected, said):
    written(CHECKS, "checks.py")
    file = written(f"- message: Go\n  checks:\n    - {check}")
    monkeypatch.chdir("/")
    report = evaluate(desk.agent("Go away"), file)
    assert report.results[0].verdicts == {expected: 1}
    assert said in str(report)


def test_a_function_builds_a_fresh_agent_for_each_try():
    def build(stock):
        return Agent(model=ScriptedModel(stock.pop()))

    cases = [{"message": word, "options": {"stock": [word]}, "answer": word} for word in "ab"]
    assert evaluate(build, cases, repeat=2, jobs=2).results[0].verdicts == {"right": 4}


def test_models_stand_side_by_side():
    cases = [{"message": word, "answer": "a", "tags": f"tag-{word}"} for word in "ab"]
    report = evaluate(Agent(), cases, model=[answering(str), answering(lambda _: "a")])
    assert [result.pass_rate for result in report.results] == [0.5, 1]
    rows = [" ".join(line.split()) for line in str(report).splitlines()]
    assert "Right 1 of 2 (50%) 2 of 2 (100%)" in rows
    assert "95% interval 9% to 91% 34% to 100%" in rows
    assert "Right in tag-b 0 of 1 (0%) 1 of 1 (100%)" in rows
    assert "b 0 of 1 1 of 1" in rows
    with pytest.raises(AssertionError, match=r"(?s)CONFIDENTLY WRONG.*User: b\s+Answer: b"):
        report.assert_passed()


def test_tokens_and_cost_add_up():
    agent = Agent(model=answering(str), price=(1e6, 1e6))
    usage = evaluate(agent, {"turns": [{"message": "a"}] * 2}, repeat=2).results[0].usage
    assert usage.cycles == 4
    assert usage.cost_usd == usage.input_tokens + usage.output_tokens > 0
    assert evaluate(Agent(model=answering(str)), {"message": "a"}).results[0].usage.cost_usd is None


def test_the_ready_support_agent_leaves_the_shop_alone(tmp_path):
    cancel = {"tool": "cancel_order", "args": {"order_id": "1003"}}
    turns = [
        {"message": "Cancel order 1003", "status": "waiting", "actions": cancel},
        {"message": "yes", "actions": cancel | {"approve": True}},
    ]
    case = {"options": {"sample": True}, "context": {"customer_id": "c1"}, "turns": turns}
    model = ScriptedModel(*[call("cancel_order", order="1003")] * 2)
    evaluate("support", case, model=model, repeat=2).assert_passed()
    assert not (tmp_path / "default.db").exists()


def test_a_support_agent_of_the_users_keeps_its_tickets_out_of_their_database(db):
    agent = support_agent(sample=True, db=db, model=ScriptedModel(call("escalate_to_human")))
    turns = [{"message": text, "status": "escalated"} for text in ("It broke", "Hello?")]
    evaluate(agent, {"context": {"customer_id": "c1"}, "turns": turns}).assert_passed()
    assert agent.threads() == []


def test_a_fallback_does_not_score_for_a_named_model(monkeypatch):
    monkeypatch.setattr(guard, "load_model", lambda *_, **__: ScriptedModel(ModelError("down")))
    agent = Agent(fallback=answering(str))
    assert evaluate(agent, {"message": "a"}).passed
    assert evaluate(agent, {"message": "a"}, model="named").results[0].verdicts == {"error": 1}
