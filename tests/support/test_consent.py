"""Only a whole, unreserved yes confirms an action."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.agents.support.replies import consent
from loopcap.agents.support.shop import ledger
from loopcap.testing import call
from tests.support.shops import Chat

YES = ["yes", "Y", "OK", "Yes, please!", "ok go ahead", "Yes that would be great", "👍🏽", "Sí."]
YES += [
    "ok yes",
    "Yes. Thank you!",
    "sure, that\u2019s fine",
    " yes\n",
    "Oui !",
    "Ja, bitte",
    "Sí, por favor",
]
RESERVATIONS = ["wait", "but", "actually", "sorry", "well", "just", "and", "oh", "hmm", "um", "if"]
RESERVATIONS += ["no", "not", "maybe", "later", "i guess", "hold on", "only one", "1", "warte"]
MARKS = ["...", "..", ". .", "…", "?", "\uff1f", "¿", " -", ":", ";", " :/", "🤔", "🙄", "👎", "~"]
KINDS = st.sampled_from(["return", "cancellation"])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        *((yes, True) for yes in [*YES, "Yes, return them.", "go ahead and return it"]),
        *((no, False) for no in ["no", "No thanks", "don't do it", "Please don\u2019t return it"]),
        *((text, None) for text in ["", "thanks", "that's fine", "ok thanks", "yesterday"]),
        *((text, None) for text in ["yes,", '"yes"', "yeah right", "no, the cables", "return it"]),
        ("ok, cancel it", None),
        ("yes, return the order", None),
        ("go yes ahead", None),
    ],
)
def test_the_answer_to_an_offer_of_a_return(text, meaning):
    assert consent(text, "return") is meaning


def test_the_word_cancel_confirms_only_when_it_can_mean_nothing_else():
    answers = ["yes, cancel the order", "cancel", "ok cancel that"]
    assert [consent(text, "cancellation") for text in answers] == [True, None, None]


@given(st.sampled_from(YES), st.sampled_from(RESERVATIONS), st.integers(0, 5), KINDS)
def test_a_reservation_anywhere_spoils_a_yes(yes, reservation, place, kind):
    words = yes.split()
    words.insert(place, reservation)
    assert consent(" ".join(words), kind) is not True


@given(
    st.sampled_from(YES),
    st.sampled_from(MARKS)
    | st.characters(categories=["P", "S", "N", "Cf", "Lo"], exclude_characters=",.!👍🏻🏼🏽🏾🏿"),
    st.booleans(),
    KINDS,
)
def test_a_mark_that_is_not_accounted_for_spoils_a_yes(yes, mark, is_first, kind):
    assert consent(mark + yes if is_first else yes + mark, kind) is not True


def test_ok_wait_cancels_nothing(db, database):
    chat = Chat(db, call("cancel_order", order="1003"), call("drop_offer"))
    assert chat.say("cancel the mugs").status == "waiting"
    assert chat.say("ok wait").pending == []
    assert ledger.entries(database, "sample") == []
