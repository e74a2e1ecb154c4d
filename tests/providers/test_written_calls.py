import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.models.written_calls import is_written_call

TOOLS = ["refund", "get-order"]
JSON = '{"name": "refund", "arguments": {"order": "17"}}'


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        JSON[:-9],
        f"[{JSON}]",
        f"I will refund it.\n```json\n{JSON}\n```",
        f"{JSON}\nThe order is refunded.",
        f"One moment. <tool_call>{JSON}</tool_call> It is refunded.",
        f"```xml\n<tool_call>\n{JSON}\n</tool_call>\n```",
        "<tool_call>",
        'Sure. <function=refund>{"order": "17"}</function>',
        '[TOOL_CALLS]refund[ARGS]{"order": "17"}',
        "<|channel|>commentary to=functions.refund <|message|>{}",
        'refund(order="17")',
        '```python\n[get-order("17"), refund("17")]\n```',
        "Thought: I should.\nAction: refund\nAction Input: 17",
    ],
)
def test_a_call_written_as_text_is_recognised(text):
    assert is_written_call(text, TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        "It failed: 21.0 = <function vat at 0x7f1b33a91c60>(100).",
        "<function refund at 0x7f1b33a91c60> is what it printed.",
        "Qwen wraps its calls in <tool_call> tags, and Mistral writes [TOOL_CALLS] first.",
        "`<tool_call>` opens a call.",
        f"The template writes `<tool_call>{JSON}</tool_call>` for that.",
        f"The log has {JSON} at noon, and no reply.",
        f"The request was:\n```json\n{JSON}\n```\nIt failed, since 17 is no order.",
        'refund("17") failed (the order is closed)',
        "Problem: a broken mug\nAction: refund the customer\nOwner: Ann",
        '{"name": "Ann", "input": "refund"}',
    ],
)
def test_an_answer_may_quote_something_call_like(text):
    assert not is_written_call(text, TOOLS)


def test_an_answer_may_end_with_a_call_that_a_tool_showed():
    text, log = f"The last entry is:\n{JSON}", f"12:00 {JSON.replace(' ', '')}"
    assert is_written_call(text, TOOLS)
    assert not is_written_call(text, TOOLS, [log])
    assert is_written_call(JSON, TOOLS, [log])


@given(st.lists(st.sampled_from([*'{}[]()`"\n\0 :', "refund", "<tool_call>", "Action: ", JSON])))
def test_any_text_gets_a_verdict(pieces):
    assert is_written_call("".join(pieces), TOOLS) in (True, False)
