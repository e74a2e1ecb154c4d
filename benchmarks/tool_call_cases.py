"""Score an agent's first reply on cases from the Berkeley Function Calling Leaderboard."""

from dataclasses import dataclass, field

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

from benchmarks.cases import run_eval
from benchmarks.tool_calls import is_right
from loopcap import Agent


@dataclass
class Asked:
    calls: list = field(default_factory=list)


class FirstReply:
    """Ends the run with the calls of the model's first reply as its output."""

    def wrap_model_call(self, ctx, request, call_next):
        ctx.state(Asked).calls = call_next(request).tool_calls
        return AIMessage("Recorded.")

    def review_answer(self, ctx, answer):
        ctx.output = [{"name": c["name"], "args": c["args"]} for c in ctx.state(Asked).calls]
        return answer


def agent(tools):
    offered = [
        StructuredTool(
            name=f["name"],
            description=f["description"],
            args_schema=f["parameters"],
            func=lambda **_: None,
        )
        for f in (tool["function"] for tool in tools)
    ]
    return Agent(offered, hooks=[FirstReply()])


def is_accepted(outcome, **row):
    assert is_right(row, outcome.output), f"{outcome.output} is not {row['accepted']}"


def case(row, _folder):
    return {
        "name": row["id"],
        "tags": row["category"],
        "message": row["messages"][0]["content"],
        "options": {"tools": row["tools"]},
        "checks": {
            "use": f"{__file__}:is_accepted",
            "tools": row["tools"],
            "accepted": row["accepted"],
        },
    }


if __name__ == "__main__":
    run_eval(f"{__file__}:agent", "tool-calls", "cases.jsonl", case)
