import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from loopcap.errors import PromptTooLongError
from loopcap.models.window import fit, size
from loopcap.testing.scripted import check_history


def turn(name, *results):
    asked = [{"id": f"{name}-{n}", "name": "read", "args": {}} for n in range(len(results))]
    answers = [
        ToolMessage(text, tool_call_id=c["id"]) for c, text in zip(asked, results, strict=True)
    ]
    return [AIMessage("", tool_calls=asked), *answers]


texts = st.builds(
    lambda letter, times: letter * times, st.sampled_from("a語"), st.integers(1, 20_000)
)
runs = st.lists(st.lists(texts, min_size=1, max_size=3), max_size=6)


@given(st.lists(runs, min_size=1, max_size=4), st.integers(3000, 60_000))
def test_any_history_fits_and_keeps_the_question_and_its_pairs(thread, room):
    messages = [SystemMessage("Rules")]
    for number, turns in enumerate(thread):
        messages += [AIMessage("Answer")] * (number > 0) + [HumanMessage(f"Question {number}")]
        for index, results in enumerate(turns):
            messages += turn(f"{number}-{index}", *results)
    fitted = fit(messages, room).messages
    assert sum(map(size, fitted)) <= room
    assert {"Rules", f"Question {len(thread) - 1}"} <= {message.text for message in fitted}
    assert getattr(fitted[-1], "tool_call_id", "") == getattr(messages[-1], "tool_call_id", "")
    check_history(fitted)


def test_the_prefix_seldom_changes():
    messages, before, changes = [HumanMessage("Question")], [], 0
    for number in range(200):
        messages += turn(number, "x" * 1000)
        now = fit(messages, 100_000).messages
        changes += now[: len(before)] != before
        before = now
    assert 1 <= changes <= 8


def test_a_question_that_cannot_fit_is_an_error_and_not_a_cut():
    with pytest.raises(PromptTooLongError):
        fit([HumanMessage("x" * 5000)], 4000)
