"""The rules around the model's proposals. A stand-in proposes, so that each rule is seen alone."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from loopcap import notes
from loopcap.models.examples import Example
from loopcap.models.local import choosing, grounding, prompts, relevance
from loopcap.models.local.choosing import Choice, Chooser
from loopcap.models.local.engine import Completion
from loopcap.models.local.request import Call, Request
from tests.embedded.conftest import GET_ORDER, REFUND, WEATHER, function

EMAIL = function("send_email", "Send an email.", to={"type": "string"})
TOOLS = [GET_ORDER, REFUND, EMAIL, WEATHER]
LOOK_UP, PAY_BACK = Call("get_order", {"order_id": "17"}), Call("refund", {"order_id": "17"})


class Judge:
    def __init__(self, verdict):
        self.verdict = verdict

    def begin(self, slot, turns, shared=""):
        return json.dumps(turns)

    def complete(self, *args, **options):
        return Completion(self.verdict)


def request(*messages, tools=TOOLS, **options):
    messages = [HumanMessage(m) if isinstance(m, str) else m for m in messages]
    return Request.of(messages, None, {"tools": tools, **options})


def done(call, result, status="success"):
    asked = AIMessage("", tool_calls=[{"name": call.name, "args": call.args, "id": "1"}])
    return [asked, ToolMessage(result, tool_call_id="1", status=status)]


@pytest.fixture
def choose(monkeypatch):
    def choose(request, *proposed, odds=3, verdict="Yes"):
        def write(session, prompt, tools, max_tokens, one_tool):
            calls = [call for call in proposed if call.name in {tool["name"] for tool in tools}]
            assert calls, "the model was asked for a call that it had no wish to make"
            return calls[:1] if one_tool else calls

        monkeypatch.setattr(choosing, "write_calls", write)
        monkeypatch.setattr(choosing, "log_odds", lambda *_: odds)
        return Chooser(Judge(verdict), request).choose()

    return choose


@pytest.mark.parametrize("text", ["Hello!", "hi", "Thanks a lot!", "Who are you?"])
def test_small_talk_needs_no_tool(choose, text):
    assert choose(request(text), odds=7) == Choice()


def test_a_well_described_tool_that_does_not_fit_is_not_called(choose):
    words = "Get the height of the tide in metres at a harbour, for each hour of the coming day."
    tide = function("get_tide", words, harbour={"type": "string", "description": "Its name."})
    call = Call("get_tide", {"harbour": "Oslo"})
    assert choose(request("Who is the mayor of Oslo?", tools=[tide]), call) == Choice()
    assert choose(request("When is high tide in Oslo?", tools=[tide]), call).calls == [call]


@pytest.mark.parametrize("text", ["Where is the refund for order 17?", "Don't refund order 17."])
def test_a_mention_of_an_action_is_not_a_request_for_it(choose, text):
    assert choose(request(text), PAY_BACK, LOOK_UP).calls == [LOOK_UP]
    assert choose(request(text, *done(LOOK_UP, "shipped")), PAY_BACK) == Choice()


def test_an_invented_id_is_asked_for(choose):
    asked = request("Where is my order?")
    assert choose(asked, LOOK_UP, Call("get_weather", {"city": "order"})) == Choice(
        missing=["order_id"]
    )


def test_a_missing_value_is_looked_up_and_then_used(choose):
    text, send = "Email the buyer of order 17.", Call("send_email", {"to": "kim@shop.test"})
    assert choose(request(text, tools=[GET_ORDER, EMAIL]), send, LOOK_UP).calls == [LOOK_UP]
    assert choose(request(text, *done(LOOK_UP, "by kim@shop.test")), send).calls == [send]


def test_a_conditional_action_waits_for_its_condition(choose):
    text = "Look up order 17 and refund it if it is damaged."
    assert choose(request(text), LOOK_UP, PAY_BACK).calls == [LOOK_UP]
    after = request(text, *done(LOOK_UP, "..."))
    assert choose(after, PAY_BACK, verdict="Yes").calls == [PAY_BACK]
    assert choose(after, PAY_BACK, verdict="No") == Choice()


def test_results_lead_to_an_answer_and_no_call_is_repeated(choose):
    assert choose(request("Where is order 17?", *done(LOOK_UP, "shipped"))) == Choice()
    failed = request("Where is order 17?", *done(LOOK_UP, "no such order", "error"))
    assert choose(failed, LOOK_UP) == Choice()


def test_examples_narrow_the_tools():
    examples = [
        Example(request="my parcel has not come", tool="get_order"),
        Example(request="I want my money back", tool="refund"),
        Example(request="let me talk to a person"),
    ]
    near = relevance.shortlist(request("my parcel never came", examples=examples))
    assert ([t["name"] for t in near.tools], near.examples) == (["get_order"], examples[:1])
    assert near.vouched
    assert not relevance.shortlist(request("can I talk to a person", examples=examples)).tools


@pytest.mark.parametrize(
    ("value", "kept"), [("Oslo", True), ("United States", True), ("NOK", True), ("Unknown", False)]
)
def test_made_up_optional_arguments_are_dropped(value, kept):
    tool = {"parameters": {"properties": {"place": {"type": "string"}}}}
    source = grounding.Source("Flights from Oslo to the USA")
    assert bool(grounding.tidied(Call("fly", {"place": value}), tool, source).args) == kept


def test_an_id_is_not_put_together_from_scattered_words():
    source = grounding.Source("Is order ab-17 late, like order 9?")
    assert [source.spells_out(v) for v in ("AB17", 9, "ab-9", "1", "")] == [1, 1, 0, 0, 0]


def test_a_note_is_not_the_request():
    asked = request(SystemMessage("Be brief."), "Where?", *done(LOOK_UP, "shipped"))
    last = request(*asked.messages, notes.note(notes.LAST_TURN))
    assert (asked.may_call, last.may_call, last.current.request) == (True, False, "Where?")
    system, user = prompts.answering(last, [])
    assert system["content"] == "Be brief."
    assert re.match(r'Where\?.*get_order\(order_id="17"\): shipped', user["content"], re.DOTALL)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(st.text(), VALUES)
def test_any_value_has_a_share_in_any_text(text, value):
    assert 0 <= grounding.Source(text).share(value) <= 1
