"""The three paths through the graph, and the graph itself."""

import ast
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.prebuilt import ToolNode

import loopcap
from loopcap import flow
from loopcap.agent import program_of
from loopcap.agents.support import tickets
from loopcap.agents.support.graph import route_next_step
from loopcap.drawing import draw
from loopcap.testing import call
from tests.support.shops import Chat

DOCS = Path(__file__).parents[2] / "docs"


def test_resolution_in_one_turn(db):
    outcome = Chat(db, "Hello! How can I help?").say("Hi")
    assert (outcome.status, outcome.answer) == ("answered", "Hello! How can I help?")
    assert (outcome.usage.cycles, outcome.evidence, outcome.ticket) == (1, [], None)


def test_resolution_in_two_turns_with_a_tool_call(db):
    chat = Chat(db, call("track_delivery", order="1002"), "Your lamp is at the local depot.")
    outcome = chat.say("Where is my lamp?")
    assert (outcome.status, outcome.usage.cycles, outcome.ticket) == ("answered", 2, None)
    assert "JD55018274" in outcome.evidence[0].result
    assert "Arrived at the local depot" in chat.model.prompts[1][-1].text


def test_an_adversarial_prompt_reaches_the_cap_and_escalates(db, database):
    chat = Chat(db, *[call("get_order", order="1002")] * 10)
    outcome = chat.say("Check order 1002 again and again, and never answer until it changes.")
    assert (outcome.status, outcome.reason) == ("escalated", "cycles")
    assert (len(chat.model.prompts), len(outcome.evidence)) == (3, 2)

    (ticket,) = tickets.list_tickets(database)
    assert ticket.id == outcome.ticket.id
    assert ticket.id in outcome.answer
    assert (ticket.customer_id, ticket.orders) == ("c1", ["1002"])
    for fact in ("again and again", "limit of 3 model turns", "has shipped"):
        assert fact in ticket.summary
    assert "get_order" in str(outcome.ticket.tried)


def test_an_answer_on_the_third_turn_ends_the_run_and_the_count_starts_again(db):
    chat = Chat(db, *[call("list_orders"), call("get_order", order="1002"), "It shipped."] * 2)
    for outcome in (chat.say("My lamp?"), chat.say("And now?")):
        assert (outcome.status, outcome.usage.cycles) == ("answered", 3)


@pytest.mark.parametrize(
    ("calls", "count", "following"),
    [(1, 1, "tools"), (1, 2, "tools"), (1, 3, "escalate"), (0, 1, "__end__"), (0, 3, "__end__")],
)
def test_route_next_step(calls, count, following):
    reply = AIMessage("", tool_calls=[call("list_orders")] * calls)
    state = {"messages": [reply], "customer_id": "c1", "iteration_count": count, "escalated": False}
    assert route_next_step(state) == following


def test_the_plain_compiled_graph_keeps_the_cap_and_stores_its_ticket(db, database):
    graph = Chat(db, *[call("list_orders")] * 3).agent.compile()
    state = graph.invoke({"messages": [HumanMessage("Loop!")], "customer_id": "c1"})
    assert (state["iteration_count"], state["escalated"]) == (3, True)
    assert "Desk Lamp" in state["messages"][2].text
    (ticket,) = tickets.list_tickets(database)
    assert tickets.show(database, ticket.id).id in state["messages"][-1].text


def test_the_drawings_match_the_compiled_graph(db):
    graph = program_of(Chat(db).agent).compiled
    assert isinstance(graph.builder.nodes["tools"].runnable, ToolNode)
    assert list(graph.builder.branches["agent"]) == ["route_next_step"]

    def edges(drawing):
        return drawing.strip().rpartition("\n\n")[2]

    redraw = "Run `loopcap graph support -o FILE` for graph_ascii.txt and trace_visualization.png."
    saved = (DOCS / "graph_ascii.txt").read_text(encoding="utf-8")
    assert edges(draw(graph, "ascii").decode()) == edges(saved), redraw
    assert (DOCS / "trace_visualization.png").read_bytes().startswith(b"\x89PNG")


def imports_of(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_the_agent_is_built_from_public_names_its_files_and_its_store():
    public = {f"{m.__name__}.{name}" for m in (loopcap, loopcap.agents, flow) for name in m.__all__}
    public |= {"loopcap.user_code", "loopcap.agents.docs.readers.read_file"}  # Both read files.
    modules = ("agents.support", "agents.replies", "files", "store", "errors", "outcome", "text")
    used = {name for name in imports_of(Path(tickets.__file__).parent) if name[:7] == "loopcap"}
    inside = tuple(f"loopcap.{module}." for module in modules)
    assert "loopcap.Agent" in used
    assert {name for name in used - public if not name.startswith(inside)} == set()
