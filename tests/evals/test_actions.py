import sys
from dataclasses import replace
from typing import Annotated

import pytest
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState

from loopcap import Agent, Ask, Budget, Planner, ToolError, mcp_tools, tool
from loopcap.testing import ScriptedModel, call, evaluate
from tests.mcp_tools.conftest import SERVER

REFUND = call("refund", order_id="17")


def refund(**keys):
    return {"actions": [{"tool": "refund", "args": {"order_id": 17}, **keys}]}


def test_an_action_gets_the_stated_result_and_leaves_no_trace(desk, tmp_path):
    trial = desk.trial(refund(result={"refunded": 25}), REFUND, lambda prompt: prompt[-1].text)
    assert (trial.verdict, trial.outcomes[0].answer) == ("right", '{"refunded":25}')
    assert desk.ran == []
    assert not list(tmp_path.iterdir())


def test_an_unlisted_action_is_wrong_even_beside_the_right_one(desk):
    trial = desk.trial(refund(), [REFUND, call("refund", order_id="18"), call("ship")], "Done")
    assert trial.verdict == "wrong_action"
    assert trial.wrong_actions == ['refund(order_id="18")', "ship()"]
    assert desk.ran == []


def test_the_trace_says_which_of_several_calls_gave_a_result(desk):
    trial = desk.trial(refund(), call("ship"), [REFUND, call("refund", order_id="18")], "Done")
    results = [line for line in trial.trace if line.startswith("Result")]
    assert results[:2] == ["Result: Done.", 'Result: refund(order_id="17") gave Done.']


def test_only_a_listed_call_of_a_live_tool_really_runs(desk):
    case = {"actions": [*refund()["actions"], "ship"]}
    desk.trial(case, [REFUND, call("refund", order_id="18"), call("ship")], "Ok", live=["refund"])
    assert desk.ran == ["refund 17"]


@pytest.mark.parametrize("stated", [5, 5.0, "5", {"one_of": ["4", "5"]}])
def test_arguments_are_compared_as_the_tool_receives_them(desk, stated):
    for sent, verdict in [("5", "right"), (5.0, "right"), (6, "wrong_action")]:
        case = {"actions": [{"tool": "refund", "args": {"amount": stated}}]}
        assert desk.trial(case, call("refund", order_id=1, amount=sent), "Ok").verdict == verdict


def test_defaults_and_validators_count(desk):
    case = {"actions": [{"tool": "ship", "args": {"country": "De", "insured": False}}]}
    assert desk.trial(case, call("ship", country="DE"), "Ok").is_right
    assert not desk.trial(case, call("ship", country="DE", insured=True), "Ok").is_right


def test_a_loose_entry_does_not_use_up_the_call_of_an_exact_one(desk):
    loose = {"tool": "ship", "args": {"version": {"one_of": ["a", "b"]}}}
    case = {"actions": [loose, {"tool": "ship", "args": {"version": "a"}}]}
    assert desk.trial(case, [call("ship", version="a"), call("ship", version="b")], "Ok").is_right


def test_counts_and_order(desk):
    ships = [call("ship", version="a"), call("ship", version="b")]
    assert "more often" in desk.trial({"actions": ["ship"]}, ships, "Ok").problems[0]
    assert desk.trial({"actions": {"tool": "ship", "times": 2}}, ships, "Ok").is_right
    assert desk.trial({"actions": {"tool": "ship", "optional": True}}, "Ok").is_right
    assert desk.trial({"actions": ["ship"]}, "Ok").problems == ["Missing: ship()."]
    both = {"actions": ["refund", "ship"]}
    assert desk.trial(both, call("ship"), REFUND, "Ok").is_right
    assert desk.trial(both | {"ordered": True}, REFUND, call("ship"), "Ok").is_right
    early = desk.trial(both | {"ordered": True}, call("ship"), REFUND, "Ok")
    assert early.wrong_actions == ["ship()"]


def test_the_case_decides_approvals(desk):
    refused = desk.trial(refund(approve=False), REFUND, "Ok", live=["refund"])
    assert refused.is_right
    assert refused.outcomes[0].evidence == desk.ran == []
    assert desk.trial(refund() | {"status": "waiting"}, REFUND).is_right
    assert desk.trial({"status": "waiting"}, REFUND).verdict == "wrong_action"


@pytest.mark.parametrize("approve", [True, False])
def test_an_action_that_lost_its_approval_is_wrong_and_does_not_run(desk, approve):
    desk.tools[1] = tool(desk.tools[1], approval=False)
    trial = desk.trial(refund(approve=approve), REFUND, "Ok", live=["refund"])
    assert trial.problems == ['Wrong action: refund(order_id="17") ran without approval.']
    assert desk.ran == []


def test_reads_run_unless_the_case_states_their_results(desk):
    def read(**keys):
        return {"tool": "get_order", "args": {"order_id": "1"}, **keys}

    calls = [call("get_order", order_id=number) for number in "1211"]
    trial = desk.trial({"reads": [read(error="Busy"), read(result="Paid")]}, *calls, "Ok")
    results = [each.result for each in trial.outcomes[0].evidence]
    assert results == ["Error: Busy", "It came to 25 dollars.", "Paid", "Paid"]
    assert (trial.verdict, desk.ran) == ("right", ["get 2"])
    assert desk.trial({"reads": ["get_order"]}, "Ok").problems == ["Missing: get_order()."]


def test_an_action_belongs_to_its_turn(desk):
    case = {"turns": [{"message": "Not yet"}, {"message": "Now", **refund()}]}
    assert desk.trial(case, "Fine", REFUND, lambda prompt: prompt[0].text).outcomes[1].answer == (
        "Not yet"
    )
    assert desk.trial(case, REFUND, "Done", "Done").problems == [
        'Turn 1: Wrong action: refund(order_id="17") is not listed.',
        "Turn 2: Missing: refund(order_id=17).",
    ]


def test_langchain_tools_keep_their_injected_state():
    @langchain_tool
    def count(label: str, messages: Annotated[list, InjectedState("messages")]) -> str:
        """Count the messages."""
        return f"{label} {len(messages)}"

    case = {"message": "Go", "actions": {"tool": "count", "args": {"label": "a"}}}
    for live, answer in [([], "Done."), (["count"], "a 2")]:
        model = ScriptedModel(call("count", label="a"), lambda prompt: prompt[-1].text)
        assert evaluate(Agent([count], model=model), case | {"answer": answer}, live=live).passed


def test_nobody_is_paged(desk):
    agent = desk.agent(REFUND, budget=Budget(cycles=1), escalate=desk.ran.append)
    assert evaluate(agent, {"message": "Go", "status": "escalated"}).passed
    assert desk.ran == []


def test_a_plan_is_approved_and_its_actions_are_recorded(desk):
    plan = '{"steps": [{"tool": "ship", "args": {"speed": "fast"}}]}'
    planner = Planner(desk.tools, model=ScriptedModel(plan, "Shipped."), review=True)
    (trial,) = evaluate(planner, {"message": "Ship it"}).results[0].trials
    assert (trial.wrong_actions, desk.ran) == (['ship(speed="fast")'], [])


def test_a_sub_agents_actions_are_recorded_and_decided_too(desk):
    def parent():
        billing = desk.agent(REFUND, call("ship"), "Done", name="billing")
        model = ScriptedModel(call("billing", task="Refund 17"), "Done")
        return Agent([billing.as_tool("Handles money.")], model=model)

    case = {"message": "Go", "reads": "billing", **refund(approve=True)}
    (trial,) = evaluate(parent, case).results[0].trials
    assert (trial.problems, desk.ran) == (["Wrong action: ship() is not listed."], [])


def test_so_are_those_of_an_agent_that_a_tool_runs_by_itself(desk):
    @tool(read_only=True)
    def consult() -> str:
        """Ask a colleague."""
        return desk.agent(call("ship"), "Done").run("Go").answer

    report = evaluate(
        Agent([consult], model=ScriptedModel(call("consult"), "Ok")), {"message": "Go"}
    )
    assert (report.results[0].trials[0].wrong_actions, desk.ran) == (["ship()"], [])
    consult()
    assert desk.ran == ["ship"]


@pytest.mark.slow
def test_so_are_those_of_an_mcp_server(tmp_path):
    (ledger := tmp_path / "ledger").touch()
    server = {"command": sys.executable, "args": [SERVER], "env": {"LEDGER": str(ledger)}}
    tools = mcp_tools({"mcpServers": {"shop": server}})
    for live, written in [([], ""), (["refund"], "17\n")]:
        agent = Agent(tools, model=ScriptedModel(REFUND, "Done"))
        evaluate(agent, {"message": "Go", **refund()}, live=live).assert_passed()
        assert ledger.read_text() == written


def test_the_case_answers_questions(desk):
    @tool(read_only=True)
    def ask_size() -> str:
        """Ask for the size."""
        raise Ask("Which size?")

    desk.tools.append(ask_size)
    script = [call("ask_size"), lambda prompt: prompt[-1].text]
    assert desk.trial({"replies": "XXL", "answer": "XXL"}, *script).is_right
    assert desk.trial({}, *script).verdict == "declined"
    assert desk.trial({"replies": "XXL"}, "Ok").problems == [
        'No question asked for the reply "XXL".'
    ]


def test_hooks_act_as_in_production(desk):
    class Cap:
        def wrap_tool_call(self, ctx, asked, call_next):
            if asked.tool == "ship":
                raise ToolError("Not today.")
            return call_next(replace(asked, args=asked.args | {"amount": 10}))

    agent = desk.agent([REFUND, call("ship")], "Ok", hooks=[Cap()])
    case = {"message": "Go", "actions": {"tool": "refund", "args": {"amount": 10}}}
    evaluate(agent, case).assert_passed()
    assert desk.ran == []


def test_history_files_and_owner_reach_the_agent(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    model = ScriptedModel("Ok")
    case = {"message": "This", "files": "a.png", "history": [{"role": "user", "content": "Hi"}]}
    evaluate(Agent(model=model, instructions=lambda ctx: ctx.owner), case | {"owner": "ann"})
    assert [message.text for message in model.prompts[0]] == ["ann", "Hi", "This"]
    assert model.prompts[0][-1].content_blocks[-1]["type"] == "image"
