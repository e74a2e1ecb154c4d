import json

import pytest

from loopcap import Budget
from loopcap.agents import qa_agent
from loopcap.agents.qa import review
from loopcap.agents.qa.facts import Facts
from loopcap.agents.qa.load import load_triage
from loopcap.agents.qa.names import Names
from loopcap.agents.qa.questions import ERROR, obvious_calls
from loopcap.testing import ScriptedModel, call
from tests.profiles import WEAK
from tests.qa.helpers import junit, triage, write

QUESTION = "Is login_redirect flaky or genuinely broken? Compare it with checkout_pay."
RIGHT = "login_redirect is flaky, while checkout_pay is broken."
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


class SmallModel(ScriptedModel):
    def describe(self):
        return WEAK


def calls_of(outcome):
    return [(found.tool, *found.args.values()) for found in outcome.evidence]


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


@pytest.mark.parametrize(
    ("question", "names"),
    [
        ("Compare test_logout's history with `testRadius`.", ["test_logout", "testRadius"]),
        ("Why is shows the title red?", ["shows the title"]),
        ("Why did has failure fail?", ["has failure"]),
        ("What is the test error, and why is it that it fails?", []),
        ('Is "fails" flaky (or test_total[usd])?', ["fails", "test_total[usd]"]),
    ],
)
def test_names_are_found_in_a_question(question, names):
    assert [mention.text for mention in NAMES.mentions(question) if mention.is_certain] == names


@pytest.mark.parametrize(
    ("answer", "is_wrong"),
    [
        (RIGHT, False),
        (
            "login_redirect is flaky, not broken. Unlike login_redirect, checkout_pay is broken.",
            False,
        ),
        ("`login_redirect` is flaky rather than broken; it is not a real bug.", False),
        ("The flaky one is login_redirect and the broken one is checkout_pay.", False),
        ("The former is flaky and the latter always fails, so it needs to be fixed.", False),
        ("checkout_pay isn't flaky: it is genuinely broken.", False),
        ("Asked whether login_redirect is flaky or broken: login_redirect is flaky.", False),
        ("There is one flaky test. Make login_redirect reliable with a longer wait.", False),
        ("There are no flaky tests.", True),
        ("**checkout_pay** is broken. 'login_redirect' is too.", True),
        ("login_redirect is broken.", True),
        ("Login redirect is not flaky.", True),
        ("login_redirect and checkout_pay are flaky.", True),
        ("Both are broken.", True),
        ("login_redirect is flaky. checkout_pay fails intermittently.", True),
        ("checkout_pay failed. It might be flaky.", True),
        ("login_redirect is flaky, and so is checkout_pay.", True),
        ("login_redirect does not time out, it is broken.", True),
        ("Neither login_redirect nor checkout_pay is broken.", True),
        ("The broken test is login_redirect.", True),
        (f"{RIGHT} cart_total is flaky too.", True),
    ],
)
def test_contradictions_are_found(answer, is_wrong):
    facts = Facts(load_triage(sample=True))
    subjects = ["login_redirect", "checkout_pay"]
    assert review.contradicts(answer, QUESTION, subjects, facts) == is_wrong


@pytest.mark.parametrize(
    ("answer", "is_wrong"),
    [
        ('test_flaky_io failed once with "Broken pipe", so it may be flaky or broken.', False),
        ("It is too early to say that it is broken.", False),
        ("It might be flaky.", False),
        ("It is flaky.", True),
        ("Yes, it failed.", True),
    ],
)
def test_an_unsure_test_is_given_no_verdict(answer, is_wrong):
    facts = Facts(triage({"test_flaky_io": "ppf"}, message=lambda _: "Broken pipe"))
    question = "Is test_flaky_io broken?"
    assert review.contradicts(answer, question, ["test_flaky_io"], facts) == is_wrong


def test_a_hosted_model_chooses_its_tools_and_is_shown_as_it_wrote(db):
    lookups = [call("get_test_history", test="login"), call("get_last_error", test="checkout_pay")]
    with ScriptedModel(lookups, RIGHT) as model:
        outcome = qa_agent(sample=True, model=model, db=db).run(QUESTION)
    assert outcome.answer == RIGHT
    assert "login_redirect is flaky" in outcome.evidence[0].result
    assert "$0.00, not $120.00" in outcome.evidence[1].result


@pytest.mark.parametrize("lookups", [[], [call("get_test_history", test="login_redirect")]])
def test_an_answer_that_contradicts_the_verdict_is_never_shown(db, lookups):
    model = ScriptedModel(*lookups, "login_redirect is hopelessly broken.")
    events = list(qa_agent(sample=True, model=model, db=db).stream(QUESTION))
    assert "hopelessly" not in repr(events)
    assert "login_redirect is flaky" in events[-1].outcome.answer
    assert "checkout_pay is broken" in events[-1].outcome.answer


def test_a_small_model_is_asked_once_and_follows_the_thread(db):
    agent = qa_agent(sample=True, model=SmallModel(RIGHT, "It timed out."), db=db)
    first = agent.run(QUESTION)
    assert (first.answer, first.usage.cycles, first.usage.tool_calls) == (RIGHT, 1, 4)
    assert calls_of(agent.run("Why did they fail?", thread_id=first.thread_id)) == calls_of(first)


def test_a_small_model_that_looks_nothing_up_is_not_shown(db):
    agent = qa_agent(sample=True, model=SmallModel("All is well, so ship."), db=db)
    answer = agent.run("Can we release?").answer
    assert "ship" not in answer
    assert "checkout_pay is broken" in answer


@pytest.mark.parametrize(
    ("question", "first_arguments"),
    [
        ("Is login flaky? Compare it with checkout_pay.", ["login", "checkout_pay"]),
        ("Why is the checkout test red in CI?", ["checkout"]),
        (QUESTION, ["login_redirect", "checkout_pay"]),
        ("What is wrong with checkout_pay?", ["checkout_pay"]),
        ("Which tests are flaky?", ["flaky"]),
        ("Is the build ok?", ["all"]),
        ("what is red right now", ["failing"]),
        ("Did something regress?", ["broken"]),
        ("Show me the flakiest", []),
        ("Which tests fail most?", []),
        ("Which tests are not flaky?", []),
        ("Which tests are fixed?", []),
        ("Which tests failed last week?", []),
        ("Which tests are slowest?", []),
        ("What changed?", []),
        ("What is failing on feature/x?", []),
        ("What is failing in checkout?", []),
        ("Which tests fail with TimeoutError?", []),
        ("Is login_redirect flaky on Windows?", []),
        ("Is login_redirect flaky on py3.12?", []),
        ("When did checkout_pay break?", []),
        ("Hello there", []),
    ],
)
def test_the_obvious_calls(question, first_arguments):
    calls = obvious_calls(question, [], Facts(load_triage(sample=True)))
    assert [v for tool, args in calls if tool != ERROR for v in args.values()] == first_arguments


def test_a_small_models_made_up_figure_is_not_shown(db):
    agent = qa_agent(sample=True, model=SmallModel("login_redirect failed 37 runs."), db=db)
    assert "2 failures in 6 runs" in agent.run("Is login_redirect flaky?").answer


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Is login_timeouts flaky?", "No test is called login_timeouts."),
        ("Is cart_subtotals ok?", "Did you mean cart_total?"),
    ],
)
def test_an_unknown_name_gets_advice_without_the_model(db, question, answer):
    assert answer in qa_agent(sample=True, model=SmallModel(), db=db).run(question).answer


def test_a_small_model_makes_the_query_and_code_words_the_result(db):
    model = SmallModel(call("find_tests", order="failures", limit=1))
    outcome = qa_agent(sample=True, model=model, db=db).run("Which test fails most?")
    assert "checkout_pay (broken, failed 6 of 6); and 1 more. Filters: none." in outcome.answer


def test_a_long_list_is_written_by_code(db, tmp_path):
    report = write(tmp_path / "r.xml", junit(**{f"t_{n}": "f" for n in range(12)}))
    outcome = qa_agent(report, model=SmallModel(), db=db).run("Which tests are failing?")
    assert outcome.answer.startswith("12 tests failed too few times to tell: t_0, ")
    assert outcome.answer.endswith(" and 4 more.")


def test_calls_chosen_by_code_keep_to_the_budget(db):
    agent = qa_agent(sample=True, model=SmallModel(RIGHT), db=db, budget=Budget(tool_calls=2))
    outcome = agent.run(QUESTION)
    assert (outcome.answer, outcome.usage.tool_calls) == (RIGHT, 2)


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


def test_real_inference_gives_both_verdicts(loopcap, tmp_path):
    one = write(tmp_path / "a.csv", "test,status,message\nsave_it,flaky,timed out\n")
    two = write(tmp_path / "b.csv", "test,status\n" + 'pay "now",fail\n' * 3)
    question = "Compare save_it with `pay now`."
    ran = loopcap("qa", "--reports", one, two, question, "--model", TINY, "--json")
    outcome = json.loads(ran.out)
    assert (ran.status, outcome["usage"]["cycles"]) == (0, 1)
    assert "save_it is flaky" in outcome["answer"]
    assert 'pay "now" is broken' in outcome["answer"]
