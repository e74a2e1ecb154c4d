"""What an application needs of an agent: owners, keys, files, questions, fallbacks, erasure."""

import asyncio
import threading
import uuid

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel, Field, field_validator

from loopcap import Ask, Budget, ToolContext, tool
from loopcap.agents import support_agent
from loopcap.errors import NotFoundError, UsageError
from loopcap.testing import ScriptedModel, call
from tests.core.shop import stored_text
from tests.profiles import WEAK

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
REFUND = call("refund", order_id="1")


def files_in(prompt):
    lists = (m.content for m in prompt if isinstance(m.content, list))
    return [block["mime_type"] for blocks in lists for block in blocks if "base64" in block]


def test_deps_reach_tools_rules_and_instructions_and_are_not_stored(shop, db):
    @tool(approval=lambda ctx: not ctx.deps["trusted"])
    def pay(ctx: ToolContext) -> str:
        return f"{ctx.owner} paid from {len(ctx.deps['password'])} accounts"

    deps = {"trusted": True, "password": "hunter2"}
    options = {"tools": [pay], "deps": deps, "instructions": lambda c: f"Help {c.context['user']}."}
    agent = shop.agent(call("pay"), "Done", **options)
    outcome = agent.run("Go", context={"user": "Ann"}, owner="u1")
    assert outcome.evidence[0].result == "u1 paid from 7 accounts"
    assert shop.model.prompts[0][0].text == "Help Ann."
    assert "hunter2" not in stored_text(db)


def test_a_named_agents_thread_is_refused_to_every_other(shop):
    tools = [tool(shop.refund, approval=True)]
    (pending,) = shop.agent(REFUND, tools=tools, name="shop").run("Go", thread_id="t").pending
    for other in (shop.agent(name="bank"), shop.agent()):
        for use in (other.cancel, other.history, other.delete):
            with pytest.raises(UsageError, match="belongs to the agent shop"):
                use("t")
        with pytest.raises(UsageError, match="belongs to the agent shop"):
            other.resume("t", approve=pending.id)
        with pytest.raises(UsageError, match="belongs to the agent shop"):
            other.run("Hi", thread_id="t")
        assert other.threads() == []
    assert shop.refunds == []


def test_a_thread_without_a_name_is_open_to_any_agent(shop):
    shop.agent("One").run("Go", thread_id="t")
    assert shop.agent("Two", name="shop").run("More", thread_id="t").answer == "Two"


def test_the_same_key_gives_the_same_run_for_one_owner(shop):
    agent = shop.agent(REFUND, "Done", "Other")
    first, again = (agent.run("Go", key="k", owner="ann") for _ in range(2))
    assert (again.run_id, again.answer, len(shop.refunds)) == (first.run_id, "Done", 1)
    assert agent.run("Go", key="k", owner="bob").answer == "Other"
    with pytest.raises(UsageError, match="another message"):
        agent.run("Something else", key="k", owner="ann")


def test_a_thread_is_its_owners_alone(shop):
    agent = shop.agent("Hello")
    agent.run("Hi", thread_id="t", owner="ann")
    for stranger in ("bob", None):
        with pytest.raises(NotFoundError):
            agent.run("Hi", thread_id="t", owner=stranger)
    for use in (agent.history, agent.delete):
        with pytest.raises(NotFoundError):
            use("t", owner="bob")
    assert [(t.thread_id, t.status) for t in agent.threads(owner="ann")] == [("t", "answered")]
    assert [(run.input, run.answer) for run in agent.history("t")] == [("Hi", "Hello")]


def test_erasing_an_owner_leaves_nothing_of_theirs(shop, db, monkeypatch):
    @tool(read_only=True)
    def export() -> str:
        return "zebra " * 3000

    tools = [export, tool(shop.refund, approval=True)]
    replies = call("export"), "zebra", call("refund", order_id="zebra"), ValueError("zebra"), "Hi"
    agent = shop.agent(*replies, tools=tools, escalate=lambda _: None)
    agent.run("zebra", owner="zebra", key="zebra", files=[PNG], history=[("user", "zebra")])
    assert agent.run("zebra", owner="zebra", context={"zebra": 1}).pending
    assert agent.run("zebra", owner="zebra").ticket
    kept = agent.run("Hello", owner="bob")
    assert agent.delete(owner="zebra") == 3
    assert "zebra" not in stored_text(db)
    assert [thread.thread_id for thread in agent.threads()] == [kept.thread_id]


def test_erasing_a_customer_erases_what_the_shop_did_for_them(db):
    agent = support_agent(
        sample=True, db=db, model=ScriptedModel(call("cancel_order", order="1003"))
    )
    for text in ("Cancel order 1003", "yes"):
        agent.run(text, thread_id="t", context={"customer_id": "c1"})
    assert "'c1'" in stored_text(db)
    agent.delete(owner="c1")
    assert "'c1'" not in stored_text(db)


def test_deleting_a_thread_stops_its_run(shop):
    started = threading.Event()

    @tool(read_only=True)
    async def wait() -> str:
        started.set()
        await asyncio.sleep(60)

    async def main():
        agent = shop.agent(call("wait"), tools=[wait])
        running = asyncio.create_task(agent.arun("Go", thread_id="t"))
        await asyncio.to_thread(started.wait, 60)
        assert await asyncio.to_thread(agent.delete, "t") == 1
        await asyncio.gather(running, return_exceptions=True)
        assert agent.threads() == []

    asyncio.run(main())


def test_a_runs_own_budget_holds_after_a_pause_and_not_for_the_next_run(shop):
    tools = [tool(shop.refund, approval=True), shop.get_order]
    look = call("get_order", order_id="1")
    agent = shop.agent(REFUND, look, look, look, "Done", tools=tools)
    (pending,) = agent.run("Go", thread_id="t", budget=Budget(cycles=2)).pending
    assert agent.resume("t", approve=pending.id).reason == "cycles"
    assert agent.run("More", thread_id="t").answer == "Done"


def test_a_given_history_stays_with_its_thread(shop):
    agent = shop.agent("One", "Two")
    given = [{"role": "user", "content": "Earlier"}, AIMessage("Before")]
    agent.run("First", thread_id="t", history=given)
    agent.run("Second", thread_id="t")
    told = [message.text for message in shop.model.prompts[-1]]
    assert told == ["Earlier", "Before", "First", "One", "Second"]
    with pytest.raises(UsageError, match="history of its own"):
        agent.run("Third", thread_id="t", history=given)
    with pytest.raises(UsageError, match="exactly one result"):
        agent.run("Go", history=[AIMessage("", tool_calls=[{"id": "1", "name": "x", "args": {}}])])


def test_files_reach_the_model_also_after_a_pause_and_from_a_tool(shop, tmp_path):
    @tool(approval=True)
    def photograph() -> bytes:
        return PNG

    (pdf := tmp_path / "bill.pdf").write_bytes(b"%PDF-1.7\n")
    agent = shop.agent(call("photograph"), "Seen", "Still", tools=[photograph])
    (pending,) = agent.run("Look", thread_id="t", files=[pdf]).pending
    agent.resume("t", approve=pending.id)
    agent.run("And now?", thread_id="t")
    for prompt in shop.model.prompts[1:]:
        assert files_in(prompt) == ["application/pdf", "image/png"]


def test_a_langchain_message_keeps_its_image(shop):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    outcome = shop.agent("Seen").run(HumanMessage([{"type": "text", "text": "Look"}, image]))
    assert (outcome.input, files_in(shop.model.prompts[0])) == ("Look", ["image/png"])


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"message": [HumanMessage("Hi")]}, "history="),
        ({"message": AIMessage("Hi")}, "is a AIMessage"),
        ({"message": "Hi", "files": [b"plain text"]}, "not a PNG"),
        ({"message": "Hi", "files": ["missing.png"]}, "Cannot read missing.png"),
        ({"message": "Hi", "files": [PNG] * 21}, "20 files"),
        ({"message": "Hi", "budget": {"cycles": 1}}, "Budget"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_its_cure(shop, given, says):
    with pytest.raises(UsageError, match=says):
        shop.agent().run(**given)


def test_a_model_that_cannot_see_refuses_a_file(shop, monkeypatch):
    monkeypatch.setattr(ScriptedModel, "describe", lambda _: type(WEAK)(images=False))
    with pytest.raises(UsageError, match="cannot see"):
        shop.agent().run("Look", files=[PNG])


def test_a_question_waits_holds_later_actions_and_is_answered(shop):
    def pick_size() -> str:
        raise Ask("Which size?")

    agent = shop.agent([call("pick_size"), REFUND], "Done", tools=[pick_size, shop.refund])
    waiting = agent.run("Go", thread_id="t")
    (question,) = waiting.pending
    assert (question.kind, question.args) == ("question", {"question": "Which size?"})
    assert (waiting.answer, shop.refunds) == ("Which size?", [])
    with pytest.raises(UsageError, match="an answer or reject"):
        agent.resume("t", approve=question.id)
    *events, end = agent.stream_resume("t", answers={question.id: "M"}, by="ann")
    assert (end.outcome.evidence[0].result, shop.refunds) == ("M", [("1", 10)])
    assert [(d.verdict, d.said, d.by) for d in end.outcome.decisions] == [("answer", "M", "ann")]
    assert "model_called" in [event.type for event in events]


def test_the_model_hears_why_a_call_was_rejected(shop):
    agent = shop.agent(REFUND, "Sorry", tools=[tool(shop.refund, approval=True)])
    (pending,) = agent.run("Go", thread_id="t").pending
    outcome = agent.resume("t", reject={pending.id: "Too much"}, by="ann")
    assert "Too much" in shop.told()
    assert (outcome.decisions[0].verdict, outcome.decisions[0].by) == ("reject", "ann")


@pytest.mark.parametrize("when", [lambda ctx: ctx.context["admin"], lambda ctx: 1 / 0])
def test_a_tool_that_is_not_offered_cannot_be_called(shop, when):
    agent = shop.agent(REFUND, "No", tools=[tool(shop.refund, when=when), shop.get_order])
    agent.run("Go", context={"admin": False})
    assert ("no tool refund" in shop.told(), shop.refunds) == (True, [])


def test_a_tool_withdrawn_during_its_approval_does_not_run(shop):
    state = {"open": True}
    tools = [tool(shop.refund, approval=True, when=lambda _: state["open"])]
    agent = shop.agent(REFUND, "No", tools=tools)
    (pending,) = agent.run("Go", thread_id="t").pending
    state["open"] = False
    agent.resume("t", approve=pending.id)
    assert shop.refunds == []


def test_a_fallback_takes_over_for_the_rest_of_a_run_and_repeats_no_action(shop):
    spare = ScriptedModel(REFUND, call("get_order", order_id="1"), "Spare")
    agent = shop.agent(REFUND, ValueError("gone"), "Own", fallback=spare)
    assert (agent.run("Go", thread_id="t").answer, shop.refunds) == ("Spare", [("1", 10)])
    assert agent.run("More", thread_id="t").answer == "Own"


def test_a_fallback_gets_time_when_the_model_hangs(shop):
    release = threading.Event()
    agent = shop.agent(
        lambda _: release.wait(60), fallback=ScriptedModel("Spare"), budget={"seconds": 3}
    )
    try:
        assert agent.run("Go").answer == "Spare"
    finally:
        release.set()


def test_typed_output_is_validated_once_and_read_back_alike(shop):
    checks = []

    class Price(BaseModel):
        cents: int = Field(validation_alias="dollars")
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

        @field_validator("cents")
        @classmethod
        def to_cents(cls, dollars):
            checks.append(dollars)
            return dollars * 100

    agent = shop.agent('```json\n{"dollars": 7}\n```', output_type=Price)
    assert (agent.run("Go", thread_id="t").output.cents, checks) == (700, [7])
    assert agent.resume("t").output.cents == agent.history("t")[0].output.cents == 700


class Paint(BaseModel):
    colour: str | None = None


def test_typed_output_is_not_picked_out_of_prose_and_sees_whole_results(shop):
    @tool(read_only=True)
    def colours() -> str:
        return "grey " * 5000 + "ochre"

    replies = call("colours"), 'It replied {"ok": true}.', '{"colour": "ochre"}'
    outcome = shop.agent(*replies, tools=[colours], output_type=Paint).run("Go")
    assert (outcome.output, colours() in shop.told()) == (Paint(colour="ochre"), True)


def test_typed_output_says_when_a_result_could_not_be_shown(shop):
    @tool(read_only=True)
    def colours() -> str:
        return "grey " * 200_000

    outcome = shop.agent(call("colours"), "Grey.", "{}", tools=[colours], output_type=Paint).run(
        "Go"
    )
    assert "without the result of colours()" in outcome.answer
