"""The converters of public data sets, on rows in their formats."""

from benchmarks import doc_math, lookup, support_intents, tool_call_cases
from loopcap import Outcome
from loopcap.testing import ScriptedModel, call, evaluate


def test_doc_math_takes_a_number_within_a_hundredth(written, tmp_path):
    written("Sales were 10.", "report.md")
    row = {"doc": "report.md", "question": "calc{10 / 4}", "type": "one_op"}
    golds = (2.49, 2.51, 2.52, -2.5)
    cases = [doc_math.case(row | {"id": str(n), "answer": n}, tmp_path) for n in golds]
    trials = evaluate("docs", cases, model=ScriptedModel()).results[0].trials
    assert [trial.is_right for trial in trials] == [True, True, False, False]


def test_spans_are_compared_in_their_normal_form():
    ids = {"run_id": "r", "thread_id": "t", "input": "", "answer": "", "status": "answered"}
    assert doc_math.is_right(Outcome(**ids, output={"value": 1200}), "$1,200")
    lookup.matches_exactly(Outcome(**ids, output={"value": "the Rhine."}), "Rhine")
    assert lookup.f1("river rhine", "rhine") == 2 / 3


def test_support_is_scored_by_its_calls(tmp_path):
    row = {"text": "About order 1003", "live_user": True}
    rows = [row | {"id": intent, "intent": intent} for intent in ("cancel", "return", "other")]
    cases = [case for each in rows if (case := support_intents.case(each, tmp_path))]
    model = ScriptedModel(*[call("cancel_order", order="1003")] * 2, "Hello")
    (result,) = evaluate("support", cases, model=model).results
    assert [trial.verdict for trial in result.trials] == ["right", "wrong_action", "right"]
    assert round(result.scores["class fits"], 2) == 0.67


def test_tool_calls_are_scored_on_the_first_reply_with_strict_types(tmp_path):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    row = {
        "id": "a",
        "category": "simple",
        "messages": [{"role": "user", "content": "Square 5"}],
        "tools": [{"function": {"name": "square", "description": "Square.", "parameters": schema}}],
        "accepted": [{"name": "square", "arguments": {"n": [5]}}],
    }
    model = ScriptedModel(call("square", n=5), call("square", n="5"), "25")
    report = evaluate(
        tool_call_cases.agent, tool_call_cases.case(row, tmp_path), model=model, repeat=3
    )
    assert report.results[0].verdicts == {"right": 1, "confidently_wrong": 2}
