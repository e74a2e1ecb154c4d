import pytest

from loopcap import Agent, ToolError, tool
from loopcap.grounding import invented_ids
from loopcap.testing import ScriptedModel, call
from tests.profiles import WEAK

GUESS, KNOWN = call("mail", to="ann@example.com"), call("mail", to="a.lee@example.org")


@pytest.fixture
def run(db, monkeypatch):
    @tool(read_only=True)
    def find(name: str) -> str:
        if name != "Ann":
            raise ToolError(f"Nobody is called {name}.")
        return "a.lee@example.org owes 40"

    def mail(to: str) -> str:
        return "Sent."

    def run(*replies, weak=True):
        if weak:
            monkeypatch.setattr(ScriptedModel, "describe", lambda _: WEAK)
        with ScriptedModel(*replies) as model:
            return Agent([find, mail], model=model, db=db).run("Mail Ann.")

    return run


def test_an_invented_address_goes_back_to_the_model(run):
    outcome = run(GUESS, call("find", name="Ann"), KNOWN, "Sent.")
    assert outcome.answer == 'Sent.\n\nActions taken: mail(to="a.lee@example.org")'


def test_a_model_that_keeps_guessing_takes_no_action(run):
    outcome = run(GUESS, GUESS, "I sent it.")
    assert (outcome.evidence, outcome.answer) == ([], "I sent it.\n\nActions taken: none")


def test_an_error_that_repeats_a_guess_does_not_back_it(run):
    outcome = run(call("find", name="ann@example.com"), GUESS, "Which address?")
    assert [e.tool for e in outcome.evidence] == ["find"]


def test_an_unverified_figure_is_sent_back_once(run):
    outcome = run(call("find", name="Ann"), "She owes 45.", "She owes 46.")
    assert (outcome.answer, outcome.unverified) == ("She owes 46.", ["46"])


def test_a_strong_model_is_left_alone(run):
    assert run(GUESS, "Sent 3.", weak=False).answer == "Sent 3."


@pytest.mark.parametrize(
    ("args", "invented"),
    [
        ({"order_id": 17}, False),
        ({"order_id": 1}, True),
        ({"userIds": ["ab-7", "ab-8"]}, True),
        ({"user_id": "Ann Lee"}, True),
        ({"user_id": "ann"}, False),
        ({"ref": "AB7"}, False),
        ({"ref": "AB-17"}, True),
        ({"day": "2026-01-31", "note": "call me on 555 1234", "amount": 3}, False),
    ],
)
def test_which_arguments_need_a_source(args, invented):
    assert (
        bool(list(invented_ids(call("act", **args), ["Order 17, for Ann Lee (ab-7)."]))) is invented
    )
