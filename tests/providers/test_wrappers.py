"""A LangChain model that the user made, with what they wrapped around it."""

import asyncio

import pytest
from langchain_anthropic import ChatAnthropic

from loopcap import Agent, Budget, load_model, tool
from tests.core.canned import refuses, says
from tests.providers.stand_ins import Anthropic
from tests.providers.stand_ins.base import KEY, Turn

ANSWER = "Your order left on Monday."
BUSY = refuses(503, "Busy", {"Retry-After": "0"})


@tool(read_only=True)
def get_order(order: str) -> str:
    """Look up an order."""
    return "It left on Monday."


@pytest.fixture
def anthropic(stand_in):
    asking = Turn(calls=[("get_order", {"order": "1"})])
    return stand_in(Anthropic, lambda seen: Turn(ANSWER) if seen.results else asking)


def claude(server, name="claude-opus-5-5", **options):
    return ChatAnthropic(model=name, base_url=server.url, api_key=KEY, max_retries=0, **options)


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_an_object_streams_and_gets_its_thinking_back(anthropic, db, version):
    model = claude(anthropic, output_version=version).with_retry()
    events = list(Agent([get_order], model=model, db=db).stream("Where is it?"))
    deltas = [event.text for event in events if event.type == "text_delta"]
    assert ("".join(deltas), len(deltas) > 1, anthropic.refusals) == (ANSWER, True, [])
    assert anthropic.bodies[-1]["messages"][1]["content"][0]["signature"]


def test_bound_settings_are_sent_within_the_budget(server, db):
    server.replies += [says("Hi")] * 2
    model = load_model("openai:m", server.url).bind(temperature=0.7, max_tokens=900)
    Agent(model=model, db=db).run("Go")
    Agent(model=model, budget=Budget(tokens=300), db=db).run("Go")
    roomy, tight = server.bodies
    assert (roomy["temperature"], roomy["max_tokens"]) == (0.7, 900)
    assert tight["max_tokens"] < 300


def test_an_object_gets_its_limit_from_the_budget_and_is_not_changed(anthropic, db):
    model = claude(anthropic)
    before = model.max_tokens
    Agent([get_order], model=model, budget=Budget(tokens=3000), db=db).run("Go")
    assert anthropic.bodies[0]["max_tokens"] < 3000 < before == model.max_tokens


@pytest.mark.parametrize("attempts", [1, 6])
def test_with_retry_sets_the_attempts(server, db, attempts):
    server.replies += [BUSY] * 9
    model = load_model("openai:m", server.url).with_retry(stop_after_attempt=attempts)
    assert Agent(model=model, db=db).run("Go").reason == "model_error"
    assert len(server.bodies) == attempts


def test_a_fallback_is_charged_at_its_own_price(server, db):
    answer = says("Hi", {"prompt_tokens": 1000, "completion_tokens": 100})
    server.replies += [BUSY, BUSY, answer, answer, answer]
    dear, cheap = (load_model(f"openai:{name}", server.url) for name in ("gpt-4o", "gpt-4o-mini"))
    both, first, second = (
        Agent(model=model, db=db).run("Go").usage.cost_usd
        for model in (dear.with_fallbacks([cheap]), dear, cheap)
    )
    assert 0 < both == second < first


def test_a_fallback_takes_over_only_on_the_errors_it_names(server, db):
    server.replies += [refuses(401, "Invalid API key"), says("Hi")]
    first, second = (load_model(f"openai:{name}", server.url) for name in "ab")
    model = first.with_fallbacks([second], exceptions_to_handle=(KeyError,))
    assert (Agent(model=model, db=db).run("Go").reason, len(server.bodies)) == ("model_error", 1)


def test_runs_that_start_together_all_learn_from_one_refusal(anthropic, db):
    model = claude(anthropic, "claude-yet-unlisted", temperature=0)
    agent = Agent([get_order], model=model, db=db)

    async def together():
        return await asyncio.gather(*(agent.arun("Go") for _ in range(6)))

    assert [outcome.answer for outcome in asyncio.run(together())] == [ANSWER] * 6
    refusals = len(anthropic.refusals)
    assert (agent.run("Go").answer, len(anthropic.refusals)) == (ANSWER, refusals)
    assert refusals > 0 and model.temperature == 0
