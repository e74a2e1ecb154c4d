from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from loopcap import Agent, Planner
from loopcap.errors import ModelError
from loopcap.notes import GIVE_UP
from loopcap.testing import call
from tests.core.shop import Shop
from tests.core.test_loop import raw_call
from tests.core.test_planner import plan

calls = st.builds(
    lambda name, args: call(name, **args),
    st.sampled_from(["get_order", "refund", "refund", "nope", "read_result"]),
    st.fixed_dictionaries({}, optional={"order_id": st.sampled_from(["1", "2", "{{1}}", None])}),
)
replies = st.one_of(
    st.lists(calls, min_size=1, max_size=5),
    calls,
    st.builds(raw_call, st.text(max_size=8)),
    st.lists(calls | st.just("Think"), max_size=4).map(lambda steps: plan(*steps)),
    st.sampled_from(["", "Done", "no", GIVE_UP, "<tool_call>", ModelError("refused")]),
    st.just(AIMessage("Cut", response_metadata={"finish_reason": "length"})),
)
budgets = st.fixed_dictionaries(
    {
        "cycles": st.integers(1, 8),
        "tool_calls": st.integers(0, 8),
        "calls_per_cycle": st.integers(1, 4),
        "tokens": st.sampled_from([900, 200_000]),
    }
)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(replies, min_size=1, max_size=8), budgets, st.sampled_from([Agent, Planner]))
def test_any_replies_end_within_the_budget_with_a_valid_history(db, script, budget, kind):
    shop = Shop(db)
    outcome = shop.agent(*script * 8, budget=budget, kind=kind).run("Go")

    assert outcome.status in ("answered", "stopped", "failed")
    assert outcome.reason in (
        None,
        "cycles",
        "tool_calls",
        "tokens",
        "loop",
        "model_error",
        "plan_failed",
    )
    assert (outcome.reason is None) == (outcome.status == "answered")
    assert outcome.answer.strip()
    assert outcome.usage.cycles <= len(shop.model.prompts) <= budget["cycles"]
    assert len(shop.reads + shop.refunds) <= outcome.usage.tool_calls <= budget["tool_calls"]
    assert outcome.usage.input_tokens <= budget["tokens"]
    assert len(set(shop.refunds)) == len(shop.refunds)
    # The scripted model refuses a prompt in which a call lacks its one result.
    assert shop.agent("Next").run("And now?", thread_id=outcome.thread_id).answer == "Next"
