"""A graph with a provider's model, under a tracer, in a server, and as its process shuts down."""

import threading
from dataclasses import replace

import pytest
from langchain_core.tools import tool as langchain_tool

from loopcap import Agent, tool
from loopcap.agent import program_of
from loopcap.runtime.run import DrainedError
from tests.own_graphs.shapes import Obedient
from tests.server.harness import parse_events, serving
from tests.tracing.test_spans import spans  # noqa: F401


@pytest.mark.filterwarnings("ignore:This graph gives tools")
@pytest.mark.parametrize("hidden", ["", "pay"])
def test_tools_reach_a_provider_in_its_own_form(world, db, monkeypatch, hidden):
    from langchain_anthropic import ChatAnthropic

    sent, seen = [], []

    def generate(_, messages, **options):
        sent.extend(options["tools"])
        return Obedient(prompts=[])._generate(messages)

    class Hide:
        def wrap_model_call(self, ctx, request, call_next):
            seen.extend(each["function"]["name"] for each in request.tools)
            request.tools = [each for each in request.tools if each["function"]["name"] != hidden]
            return call_next(request)

    monkeypatch.setattr(ChatAnthropic, "_generate", generate)
    search = {"type": "web_search_20250305", "name": "web_search"}
    model = ChatAnthropic(model="claude-sonnet-4-5", api_key="none")
    bound = model.bind_tools([world.look, world.pay, search])
    graph = world.loop(lambda state: {"messages": [bound.invoke(state["messages"])]}, lambda _: {})
    assert Agent.from_graph(graph, hooks=[Hide()], db=db).run("Hi").answer == "Done."
    assert seen == ["look", "pay", "web_search"]
    assert sent == [each for each in bound.kwargs["tools"] if each["name"] != hidden]


@pytest.mark.parametrize("shape", ["textbook", "asynchronous", "nested"])
@pytest.mark.parametrize("inner", ["model", "action"])
def test_a_drain_never_starts_an_action_again(world, wrap, monkeypatch, shape, inner):
    draining, posted = threading.Event(), []
    send = tool(world.pay)

    @langchain_tool
    def post(item: str) -> str:
        """Post."""
        posted.append(item)
        draining.set()
        return world.model.invoke("Hi").text if inner == "model" else send.invoke("inner")

    agent = wrap(graph := getattr(world, shape)(post))
    host = agent._host
    monkeypatch.setattr(agent, "_host", lambda *a: replace(host(*a), draining=draining.is_set))
    with pytest.raises(DrainedError):
        agent.run("post:1 pay:1", thread_id="t")
    assert world.paid == []
    outcome = wrap(graph).resume("t")
    if inner == "action":
        assert [each.kind for each in outcome.pending] == ["unknown"]
        outcome = wrap(graph).resume("t", done=outcome.pending[0].id)
    assert (outcome.answer, posted, world.paid) == ("Done.", ["1"], ["1"])


@pytest.mark.parametrize("shape", ["textbook", "asynchronous"])
def test_spans_lie_under_the_runs(world, wrap, spans, shape):  # noqa: F811
    wrap(getattr(world, shape)()).run("pay:1")
    root, *rest = spans()
    assert [span.name.split()[0] for span in rest] == ["chat", "execute_tool", "chat"]
    assert {span.parent.span_id for span in rest} == {root.context.span_id}


def test_an_approval_over_ag_ui(world, wrap, db):
    program = program_of(wrap(world.textbook(), approval=True, name="own"))
    with serving(db, [program]) as api:
        *_, (_, last) = parse_events(api.ag_ui("own", "t", "pay:1"))
        (asked,) = last["outcome"]["interrupts"]
        yes = {"interruptId": asked["id"], "status": "resolved", "payload": {"approved": True}}
        events = [event for _, event in parse_events(api.ag_ui("own", "t", resume=[yes]))]
    said = "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")
    assert (said, world.paid) == ("Done.", ["1"])
