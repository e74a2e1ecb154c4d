import json
from datetime import UTC, datetime, timedelta

import pytest

from loopcap.agents import qa_agent
from loopcap.agents.qa.tools import FIND
from loopcap.testing import ScriptedModel, call
from tests.qa.helpers import SmallModel, form, junit, read, write

# Five runs on main, a day apart and up to today, then one on a branch. t and k are errors.
HISTORY = {
    ("shop.cart.total", "linux-3.12", 0.5): "ppppkk",
    ("shop.cart.total", "win-3.12", 0.7): "pppppp",
    ("shop.cart.empty", "linux-3.12", 9): "pppppk",
    ("shop.auth.login", "linux-3.12", 2): "ptptpp",
    ("shop.auth.login", "win-3.12", 4): "pptppp",
    ("shop.auth.cart_kept", "win-3.11", 1): "kkkktt",
    ("shop.mail.send", "linux-3.12", 1): "ppkkpp",
    ("shop.mail.old", "linux-3.12", 1): "pppp--",
    ("shop.mail.new", "linux-3.12", 1): "----pp",
}
ERRORS = {"t": "TimeoutError: 30 s", "k": "KeyError: 'id'", "p": ""}
NOW = datetime.now(UTC) - timedelta(minutes=5)


def day(number):
    return NOW - timedelta(days=max(4 - number, 0))


@pytest.fixture
def history(tmp_path):
    lines = ["test,env,duration,run,commit,branch,timestamp,status,message"]
    for (test, env, seconds), marks in HISTORY.items():
        for n, mark in enumerate(marks):
            labels = f"{n},c0ffee{n},{'main' if n < 5 else 'feature/x'},{day(n).isoformat()}"
            if mark != "-":
                status = "pass" if mark == "p" else "fail"
                lines.append(f"{test},{env},{seconds},{labels},{status},{ERRORS[mark]}")
    return write(tmp_path / "h.csv", "\n".join(lines))


@pytest.fixture(params=["reports", "stored"])
def find(request, loopcap, history):
    source = ["--reports", history] if request.param == "reports" else []
    if not source:
        loopcap("tests", "import", history)
    return lambda options: loopcap("tests", "find", *options.split(), *source)


@pytest.mark.parametrize(
    ("options", "tests"),
    [
        ("--show failing", "cart_kept total"),
        ("--show failing --env win", "cart_kept"),
        ("--show failed --env 3.12 --order failures", "login send total"),
        ("--show failing --branch FEATURE/x --suite cart", "total empty"),
        ("--show failing --branch main --suite shop.auth", "cart_kept"),
        ("--error timeout --order failures", "login cart_kept"),
        ("--show failing --error keyerror", "total"),
        ("--show failed --since 12h", "cart_kept total"),
        ("--show failed --since 2runs --suite mail", "send"),
        (f"--show failing --until {day(2).date()}", "cart_kept send login"),
        ("--show flaky --env linux", "login"),
        ("--show newly-failing", "total"),
        ("--show newly-failing --branch feature/x", "empty"),
        ("--show newly-failing --since c0ffee1 --until c0ffee3", "send login"),
        ("--show newly-failing --since 30d", "total"),
        ("--order failure-rate --limit 2", "cart_kept send"),
        ("--order slowest --limit 2", "empty login"),
        ("--order slowest --env win", "login cart_kept total"),
        ("--test login --env win", "login"),
        ("--error nothing", ""),
        ("--error nothing|keyerror --show failing", "total"),
        ("--order fastest --limit 1", "total"),
        ("--show failing --env Windows", "cart_kept"),
        ("--show failing --branch x --suite carts", "total empty"),
        ("--show stable --suite cart", "empty"),
        (f"--show failed --since {day(4):%A}", "cart_kept total"),
        (f"--show failed --since {day(2):%m-%d} --until {day(2):%m-%d}", "cart_kept send login"),
    ],
)
def test_filters_and_rankings(find, options, tests):
    found = json.loads(find(f"{options} --json").out)
    assert [row["test"].rpartition(".")[2] for row in found["tests"]] == tests.split()
    flags = {word[2:] for word in options.split() if word.startswith("--")}
    assert found["filters"].keys() == flags - {"show", "order", "limit"}


def test_figures_are_those_of_the_selected_runs(find):
    (row,) = json.loads(find("--suite auth --env 3.12 --order slowest --json").out)["tests"]
    assert (row["failures"], row["runs"], row["seconds"]) == (3, 10, 3)


def test_what_changed(find):
    rows = json.loads(find("--show changed --json").out)["tests"]
    assert {row["test"].rpartition(".")[2]: row["change"] for row in rows} == {
        "total": "started failing",
        "cart_kept": "fails with another error",
        "login": "passes again",
        "send": "passes again",
        "old": "no longer runs",
        "new": "new",
    }


def test_the_answer_names_its_filters(find):
    assert "Filters: none. Selected 5 runs of 7 tests." in find("").out
    assert "Filters: env win-3.11, win-3.12; suite 'auth'." in find("--env win --suite auth").out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--env mac", "env 'mac': the history has only linux-3.12, win-3.11, win-3.12"),
        ("--branch dev", "branch 'dev': the history has only feature/x, main"),
        ("--suite pay", "suite 'pay': the history has only shop.auth"),
        ("--test payment", "No test is called payment"),
        ("--since c0ffee", "since 'c0ffee'"),
        ("--until 2026-13-01", "until '2026-13-01'"),
        ("--show slow", "--show takes all"),
    ],
)
def test_a_filter_that_cannot_be_applied_is_named(find, options, said):
    ran = find(options)
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err


@pytest.mark.parametrize(("options", "said"), [("--since 7d", "dates"), ("--order slowest", "dur")])
def test_what_the_reports_lack_is_named(loopcap, tmp_path, options, said):
    report = write(tmp_path / "r.xml", junit(a="f"))
    assert f"no {said}" in loopcap("tests", "find", *options.split(), "--reports", report).err


@pytest.mark.parametrize(
    "report",
    [
        '<testsuite><testcase name="a" time="61.5"/></testsuite>',
        '<testsuite><testcase name="a" time="61,5"/></testsuite>',
        '<TestRun><UnitTestResult testName="a" outcome="Passed" duration="00:01:01.5"/></TestRun>',
        '<test-run><test-case name="a" result="Passed" duration="61.5"/></test-run>',
        '<assembly><test name="a" result="Pass" time="61.5"/></assembly>',
        '<testng-results><test-method status="PASS" duration-ms="61500"/></testng-results>',
        '{"Action":"pass","Test":"a","Elapsed":61.5}\n{"Action":"pass"}\n',
        '{"results":{"tests":[{"name":"a","status":"passed","duration":61500}]}}',
        '{"suites":[{"specs":[{"title":"a","tests":[{"status":"expected",'
        '"results":[{"duration":61500}]}]}]}]}',
        "test,status,duration\na,ok,61500 ms\n",
        "test,status,Duration (ms)\na,ok,61500\n",
    ],
    ids=range(11),
)
def test_every_format_gives_durations(report):
    assert [result.milliseconds for result in read(report)[0].results.values()] == [61_500]


@pytest.mark.parametrize("duration", ["soon", "-1", "nan", "1e999", "9" * 50])
def test_a_duration_that_makes_no_sense_is_none(duration):
    assert read(f"test,status,duration\na,ok,{duration}\n")[0].results["a"].milliseconds is None


def test_the_tool_offers_the_values_of_the_latest_import(db, loopcap, history):
    offered = []

    class Watch:
        def wrap_model_call(self, ctx, request, call_next):
            (offer,) = (o["function"] for o in request.tools if o["function"]["name"] == FIND)
            fields = offer["parameters"]["properties"]
            offered.append({n: fields[n].get("enum", [])[1:] for n in ("branch", "env", "suite")})
            return call_next(request)

    agent = qa_agent(model=ScriptedModel("Hello.", "Hello."), db=db, hooks=[Watch()])
    agent.run("Hello")
    loopcap("tests", "import", history)
    agent.run("Hello")
    assert offered[0] == {"branch": [], "env": [], "suite": []}
    assert offered[1] == {
        "branch": ["feature/x", "main"],
        "env": ["linux-3.12", "win-3.11", "win-3.12", "3.12", "win"],
        "suite": ["shop.auth", "shop.cart", "shop.mail"],
    }


def test_the_agent_does_not_apply_a_made_up_filter(db, history):
    model = ScriptedModel(call(FIND, show="failing", env="linux-3.12"), "See above.")
    (found,) = qa_agent(history, model=model, db=db).run("What is failing?").evidence
    assert "2 tests failing" in found.result
    assert "Filters: none." in found.result
    assert "Not applied: env linux-3.12, which the question does not give." in found.result


@pytest.fixture
def ask(db, history):
    return lambda question, *forms: qa_agent(history, model=SmallModel(*forms), db=db).run(question)


@pytest.mark.parametrize(
    ("question", "line", "filters"),
    [
        ("Which tests fail most?", form("most_failures", "linux; main"), "none"),
        ("What failed?", form("failed", error="KeyError", time="lately = last 7 days"), "none"),
        ("What fails on Windows?", form("failed", "win; cart"), "env win-3.11, win-3.12"),
        ("Slowest cart tests", form("slowest", "shop.cart; linux"), "suite 'shop.cart'"),
        ("Timeouts lately?", form("failed", "main", "timeout"), "error 'timeout'"),
    ],
)
def test_a_filter_that_the_user_did_not_give_is_dropped_and_named(ask, question, line, filters):
    answer = ask(question, line).answer
    assert f"Filters: {filters}. Selected" in answer
    assert "which the question does not give" in answer.partition("\n")[0]


@pytest.mark.parametrize(
    ("question", "line", "said"),
    [
        ("What by Ann is red?", form("failing_now", "by Ann"), "Not applied: by Ann."),
        ("Red on main or feature/x?", form("failing_now", "main"), "Not applied: feature/x."),
        ("Is cart_kept as bad as send?", form("named_tests", "send"), "Not applied: cart_kept."),
        ("What is red on the Mac?", form("failing_now", "Mac"), "Not applied: Mac."),
        ("Is send just noise?", form("flaky", "send", "noise"), "Not applied: noise."),
        ("Red, but not Ann's?", form("failing_now", "not Ann"), "Cannot apply exclude 'Ann'"),
        ("Red in 2019?", form("failed", time="2019 = until 2019-12-31"), "Cannot apply until"),
        ("Red in 2999?", form("failed", time="2999 = since 2999-01-01"), "No run fits"),
    ],
)
def test_what_is_not_applied_comes_first(ask, question, line, said):
    assert ask(question, line).answer.startswith(said)


@pytest.mark.parametrize(
    ("question", "line", "said"),
    [
        ("Red in auth?", form("failing_now", "auth"), "- cart_kept: broken"),
        ("Red auth specs?", form("failing_now", "auth specs"), "Filters: suite 'auth'."),
        ("Red on feature/x?", form("failing_now", "feature/x"), "Filters: branch feature/x."),
        ("Two runs?", form("failing_now", time="Two runs = last 2 runs"), "with a failure"),
        ("Is total flaky?", form("flaky", "total"), "total is stable in win-3.12."),
        ("How slow is empty?", form("slowest", "empty"), "It takes 9 s (median)."),
        ("Tell me of empty", form("named_tests", "empty"), "It takes 9 s (median)."),
        ("Worst platform?", form("envs_ranked, top 1"), "- linux-3.12: 5 failures of 3 tests"),
        ("Commonest error?", form("errors_ranked, all"), "first:\n- KeyError: 'id': 7 failures"),
        ("Red, not on win?", form("failing_now", "not win"), "latest run:\n- total"),
        ("Red, except auth?", form("failing_now", "not auth"), "latest run:\n- total"),
        ("Which tests are red?", form("failing_now", "tests"), "Filters: none."),
        ("Any KeyError?", form("failed", "KeyError"), "Filters: error 'KeyError'."),
        ("Any Timeout errors?", form("failed", error="Timeout errors"), "error 'Timeout'."),
        ("Red on win only?", form("failed", time="win only = on Sunday"), "win-3.12. Selected"),
        ("What is red?", form("failing_now, top 1"), "\n- total"),
        ("Linux or win?", form("flaky", "linux; win"), "Filters: env win-3.11, win-3.12."),
    ],
)
def test_a_form_becomes_queries(ask, question, line, said):
    outcome = ask(question, line)
    assert said in outcome.answer
    assert "Not applied" not in outcome.answer


@pytest.mark.parametrize(
    ("period", "since", "until"),
    [
        ("on May 3", "05-03", "05-03"),
        ("since Friday", "friday", None),
        ("before Jun 1", None, "05-31"),
        ("before 2024-03-01", None, "2024-02-29"),
        ("before Monday", None, "sunday"),
        ("Dec 8 to Dec 11", "12-08", "12-11"),
        ("last 2 weeks", "2 weeks", None),
    ],
)
def test_a_period_becomes_its_ends(ask, period, since, until):
    (asked,) = ask("What failed then?", form("failed", time=f"then = {period}")).evidence
    assert (asked.args.get("since"), asked.args.get("until")) == (since, until)


@pytest.mark.parametrize(
    ("said", "period", "since", "until"),
    [
        ("on May 3, 2021", "on May 3", "2021-05-03", "2021-05-03"),
        ("since 3 May 2021", "since May 3", "2021-05-03", None),
        ("before March 1st 2024", "before Mar 1", None, "2024-02-29"),
        ("from Dec 28 to Jan 3, 2022", "Dec 28 to Jan 3", "2021-12-28", "2022-01-03"),
        ("from 3 May 2020 to 9 May 2022", "May 3 to May 9", "2020-05-03", "2022-05-09"),
        ("on May 3 on Server 2022", "on May 3", "05-03", "05-03"),
    ],
)
def test_a_year_that_the_question_gives_is_kept(ask, said, period, since, until):
    (asked,) = ask(f"What failed then, {said}?", form("failed", time=f"then = {period}")).evidence
    assert (asked.args.get("since"), asked.args.get("until")) == (since, until)


def test_a_form_about_named_tests_that_names_none_is_filled_in_again(ask):
    outcome = ask("What drags in auth?", form("named_tests", "auth"), form("slowest", "auth"))
    assert [call.args for call in outcome.evidence] == [{"order": "slowest", "suite": "auth"}]


@pytest.mark.parametrize(
    ("name", "filters"),
    [("feature/x", "branch feature/x"), ("linux", "env linux"), ("mail", "suite 'mail'")],
)
def test_a_filter_that_the_form_overlooks_is_applied(ask, name, filters):
    assert f"Filters: {filters}" in ask(f"What is red on {name}?", form("failing_now")).answer
