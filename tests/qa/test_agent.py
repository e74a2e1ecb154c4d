import json

import pytest

from loopcap import Budget, tool
from loopcap.agent import program_of
from loopcap.agents import qa_agent
from loopcap.agents.qa.hook import CANNOT_TELL
from loopcap.agents.qa.names import Names
from loopcap.testing import ScriptedModel, call
from tests.qa.helpers import SmallModel, form, junit, write

QUESTION = "Is login_redirect flaky or genuinely broken? Compare it with checkout_pay."
BOTH = form("named_tests", "login_redirect; checkout_pay")
TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = Names(
    [
        "tests.auth.test_login_redirect",
        "tests.auth.test_logout",
        "tests.cart.test_total[eur]",
        "tests.cart.test_total[usd]",
        "tests.misc.test_error",
        "tests.misc.test_case_17",
        "com.shape.CircleTest.testRadius",
        "home.spec.ts > menu > shows the title",
        "home.spec.ts > menu > fails",
        "home.spec.ts > has failure",
        "pkg/sub > TestCases/2_+_3",
    ]
)


@pytest.mark.parametrize(
    ("name", "endings"),
    [
        ("login_redirect", ["login_redirect"]),
        ("Login Redirect", ["login_redirect"]),
        ("login", ["login_redirect"]),
        ("login_redirct", ["login_redirect"]),
        ("tests/auth.py::test_logout", ["logout"]),
        ("CircleTest#testRadius", ["Radius"]),
        ("test_total", ["[eur]", "[usd]"]),
        ("test_total[usd]", ["[usd]"]),
        ("TestCases/2_+_3", ["2_+_3"]),
        ("test_case_18", []),
        ("payment", []),
        ("?", []),
    ],
)
def test_short_and_misspelt_names_are_matched(name, endings):
    found = NAMES.match(name).tests
    assert len(found) == len(endings)
    assert all(map(str.endswith, found, endings))


def test_a_small_model_is_asked_once_and_code_writes_the_answer(db):
    outcome = qa_agent(sample=True, model=SmallModel(BOTH), db=db).run(QUESTION)
    login, checkout = outcome.answer.splitlines()
    assert login.startswith("login_redirect is flaky. Failed and then passed on the same commit")
    assert "It failed 2 of 6 runs (33%), last on 2026-03-06" in login
    assert checkout.startswith("checkout_pay is broken.")
    assert "began to fail on 2026-03-02 at commit 4f2a9c1" in checkout
    assert checkout.endswith("the order total was $0.00, not $120.00")
    assert (outcome.usage.cycles, outcome.unverified) == (1, [])


def test_a_hosted_models_words_are_never_shown_in_place_of_the_results(db):
    lookups = [call("get_test_history", test="login"), call("get_last_error", test="checkout_pay")]
    model = ScriptedModel(*lookups, "login_redirect is hopelessly broken.")
    events = list(qa_agent(sample=True, model=model, db=db).stream(QUESTION))
    assert "hopelessly" not in repr(events)
    assert "login_redirect is flaky" in events[-1].outcome.answer
    assert "The last error of checkout_pay was: AssertionError" in events[-1].outcome.answer


@pytest.mark.parametrize("kind", [ScriptedModel, SmallModel])
@pytest.mark.parametrize("said", ["All is well, so ship.", form("unrelated"), "List: x", "7"])
def test_an_answer_with_nothing_looked_up_is_not_shown(db, kind, said):
    assert qa_agent(sample=True, model=kind(said), db=db).run("Can we ship?").answer == CANNOT_TELL


def test_the_model_speaks_for_tools_that_are_not_the_agents_own(db):
    @tool
    def file_bug(test: str) -> str:
        """File a bug."""
        return "Filed."

    model = ScriptedModel(
        call("list_problem_tests", kind="broken"), call("file_bug", test="x"), "Ok"
    )
    agent = qa_agent(sample=True, model=model, db=db)
    program_of(agent).loop.tools["file_bug"] = file_bug
    answer = agent.run("File a bug for each broken test").answer
    assert answer.startswith("1 test broken:\n- checkout_pay: broken, failed 6 of 6")
    assert answer.endswith("\n\nOk")


def test_a_users_hook_reviews_the_real_answer(db):
    class Redact:
        def review_answer(self, ctx, answer):
            return answer.replace("$120.00", "[sum]")

    agent = qa_agent(sample=True, model=SmallModel(BOTH), db=db, hooks=[Redact()])
    assert agent.run(QUESTION).answer.endswith("not [sum]")


def test_a_follow_up_may_name_a_test_of_the_last_answer(db):
    model = SmallModel(form("broken"), form("named_tests", "checkout_pay"))
    agent = qa_agent(sample=True, model=model, db=db)
    agent.run("What is broken?", thread_id="t")
    assert agent.run("Why?", thread_id="t").answer.startswith("checkout_pay is broken.")


def test_a_follow_ups_list_is_not_narrowed_to_the_last_answer(db):
    agent = qa_agent(
        sample=True, model=SmallModel(form("broken"), form("flaky", "checkout_pay")), db=db
    )
    agent.run("What is broken?", thread_id="t")
    assert "- login_redirect: flaky" in agent.run("And flaky?", thread_id="t").answer


@pytest.mark.parametrize(
    ("name", "answer"),
    [("login_timeouts", "No test is called login_timeouts."), ("cart_subtotals", "cart_total?")],
)
def test_an_unknown_name_gets_advice(db, name, answer):
    agent = qa_agent(sample=True, model=SmallModel(form("named_tests", name)), db=db)
    assert answer in agent.run(f"Is {name} flaky?").answer


def test_a_long_list_is_cut_and_says_so(db, tmp_path):
    report = write(tmp_path / "r.xml", junit(**{f"t_{n}": "f" for n in range(12)}))
    answer = (
        qa_agent(report, model=SmallModel(form("failing_now")), db=db).run("What is red?").answer
    )
    assert answer.startswith("12 tests failing in the latest run:\n- t_0: unsure")
    assert "\nAnd 2 more.\n" in answer


def test_queries_keep_to_the_budget(db):
    agent = qa_agent(sample=True, model=SmallModel(BOTH), db=db, budget=Budget(tool_calls=1))
    outcome = agent.run(QUESTION)
    assert "login_redirect is flaky" in outcome.answer
    assert outcome.usage.tool_calls == 1
    assert outcome.answer.endswith("The budget left no room for 1 more query.")


def test_the_agent_sees_each_new_import(db, loopcap, tmp_path):
    lookup = call("get_test_history", test="t")
    agent = qa_agent(model=ScriptedModel(*[lookup, "Done."] * 3), db=db)
    assert "no test results yet" in agent.run("And t?").evidence[0].result
    for run, (mark, verdict) in enumerate([("f", "unsure"), ("p", "flaky")]):
        report = write(tmp_path / "r.xml", junit(t=mark))
        loopcap("tests", "import", report, "--run", run, "--commit", "c")
        assert f"t is {verdict}" in agent.run("And t?").evidence[0].result


def test_the_command_needs_results_before_it_needs_a_model(loopcap):
    ran = loopcap("qa", "Is anything flaky?")
    assert ran.status == 2
    assert "--reports" in ran.err


def test_real_inference_is_held_to_one_call(loopcap):
    outcome = json.loads(loopcap("qa", "--sample", QUESTION, "--model", TINY, "--json").out)
    assert (outcome["status"], outcome["usage"]["cycles"]) == ("answered", 1)
    assert outcome["evidence"]
    assert outcome["evidence"][0]["result"].removeprefix("Error: ") in outcome["answer"]


@pytest.mark.parametrize(
    ("reply", "args"),
    [
        (form("flaky"), {"test": "login_redirect"}),
        (form("flaky", "not login_redirect"), {"exclude": "login_redirect"}),
    ],
)
def test_a_name_that_the_history_knows_is_a_filter_unless_it_is_ruled_out(db, reply, args):
    outcome = qa_agent(sample=True, model=SmallModel(reply), db=db).run("And login_redirect?")
    assert outcome.evidence[0].args == {"show": "flaky", **args}


@pytest.mark.parametrize(("since", "is_applied"), [("2026-03-05", True), ("2026-03-04", False)])
def test_a_day_in_words_may_be_given_as_a_date(db, since, is_applied):
    model = ScriptedModel(call("find_tests", show="failed", since=since), "Done.")
    outcome = qa_agent(sample=True, model=model, db=db).run("What failed since March 5?")
    assert ("Not applied" not in outcome.answer) is is_applied
