"""What servers say, and what it costs."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap import Agent, Budget, load_model, tool
from loopcap.models.faults import classify
from loopcap.models.providers import chat_completions, responses
from loopcap.models.providers.http import ProviderError
from loopcap.models.streaming import Draft
from tests.core.canned import calls, ok, refuses, says
from tests.core.shop import Shop
from tests.providers.stand_ins import STAND_INS
from tests.providers.stand_ins.base import Turn


@pytest.mark.parametrize(
    ("status", "message", "kind", "limit"),
    [
        (
            429,
            "Request too large on tokens per min: Limit 30000, Requested 41000",
            "too_long",
            30000,
        ),
        (429, "Rate limit reached on tokens per min: Limit 30000, Used 29000", "rate_limit", None),
        (400, "Your credit balance is too low to access the API.", "credit", None),
        (402, "Insufficient Balance", "credit", None),
        (400, "Input is too long for requested model.", "too_long", None),
        (400, "`max_tokens` must be less than or equal to `8192`", "reply_limit", 8192),
        (400, "API key not valid. Please pass a valid API key.", "key", None),
        (400, "Unknown field: context", "refused", None),
        (529, "Overloaded", "outage", None),
    ],
)
def test_a_refusal_is_told_by_its_cure(status, message, kind, limit):
    fault = classify(ProviderError(status, {"error": {"message": message}}), None)
    assert (fault.kind, fault.limit) == (kind, limit)


def test_a_model_that_declines_ends_the_run_at_once(server, db):
    server.replies.append(says("Sure, first you", refusal="I cannot help with that."))
    outcome = Agent(model=load_model("openai:m", server.url), db=db).run("Go")
    assert (outcome.reason, outcome.usage.cycles) == ("model_error", 1)
    assert "cannot help with that" in outcome.answer and "first you" not in outcome.answer


@pytest.mark.parametrize(
    "reply",
    [says(reasoning_content="Secret."), says("<think>Secret."), says("[THINK]Secret.[/THINK]")],
)
def test_reasoning_is_never_the_answer(server, db, reply):
    server.replies += [reply, says("Secret.</think>\n\nHello.")]
    assert Agent(model=load_model("openai:m", server.url), db=db).run("Go").answer == "Hello."


@given(st.sets(st.integers(1, 30)))
def test_reasoning_is_never_streamed_wherever_the_pieces_break(cuts):
    text, shown = " <think>Secret.</think> Hello there.", []
    draft = Draft(shown.append)
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        draft.add(text[start:end])
    assert "".join(shown) == "Hello there."


def test_refused_signatures_are_left_out_once_and_later_ones_are_kept(server, db):
    shop = Shop(db)

    def signed(signature):
        return calls("get_order", reasoning_details=[{"signature": signature}])

    refusal = refuses(400, "Invalid signature in thinking block")
    server.replies += [signed("stale"), refusal, signed("fresh"), says("Done")]
    agent = Agent([shop.get_order], model=load_model("openrouter:m", server.url), db=shop.db)
    assert agent.run("Go").answer == "Done"
    retried, last = (body["messages"] for body in server.bodies[2:])
    assert last[: len(retried)] == retried
    assert ("stale" in str(last), "fresh" in str(last)) == (False, True)


def test_cost_counts_cached_and_thinking_tokens(server, db):
    def cost(**usage):
        server.replies.append(says("Hi", {"prompt_tokens": 1000, "completion_tokens": 10, **usage}))
        return Agent(model=load_model("openai:gpt-4o", server.url), db=db).run("Go").usage.cost_usd

    assert cost(prompt_tokens_details={"cached_tokens": 900}) < cost()
    assert cost(total_tokens=1500) == cost(completion_tokens=500) > cost()
    assert cost(cost=0.25) == 0.25


def test_an_end_mark_without_a_finish_reason_ends_a_stream(server, db):
    stream = 'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'
    server.replies.append(ok(stream))
    events = list(Agent(model=load_model("openai:m", server.url), db=db).stream("Go"))
    assert events[-1].outcome.answer == "Hi"


@pytest.mark.parametrize(
    ("provider", "module", "name"),
    [("gemini", chat_completions, "_message"), ("openai", responses, "_items")],
)
def test_a_run_encodes_each_result_once(stand_in, db, monkeypatch, provider, module, name):
    @tool(read_only=True)
    def page(number: int) -> str:
        """Read a page."""
        return "word " * 2500 * (number % 2) + "The end."

    def reader(seen):
        number = len(seen.results)
        return Turn("Read.") if number == 6 else Turn(calls=[("page", {"number": number})])

    encode, kinds = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda m, *rest: kinds.append(m.type) or encode(m, *rest))
    model = stand_in(STAND_INS[provider], reader).name
    agent = Agent([page], model=model, budget=Budget(cycles=9, tokens=10**6), db=db)
    assert agent.run("Read.").answer == "Read."
    assert (kinds.count("ai"), kinds.count("tool")) == (6, 6)


@pytest.mark.slow
def test_the_first_request_waits_for_no_price_list_and_no_sdk(server, db):
    program = f"""
import sys
from loopcap import Agent, load_model
Agent(model=load_model("openai:gpt-4o", "{server.url}"), db=sys.argv[1]).run("Go")
print(*sys.modules)
"""
    server.replies.append(refuses(401, "Invalid API key"))
    loaded = subprocess.check_output([sys.executable, "-c", program, db], text=True).split()
    assert len(server.bodies) == 1
    assert not {"genai_prices", "openai", "anthropic", "langchain", "numpy"} & {*loaded}
