"""A replay differs only when the agent does."""

import os
import subprocess
import sys

import pytest

from loopcap import Agent, Ask, tool
from loopcap.testing import ScriptedModel, assert_replays, call

AGENT = """
import datetime, enum, os, uuid
from pydantic import BaseModel, Field
from loopcap import Agent, tool
from loopcap.testing import ScriptedModel, call

Colour = enum.Enum("Colour", {name: name for name in {"red", "green", "blue", "grey", "pink"}})
TODAY = datetime.date(2030, 1, int(os.environ["PYTHONHASHSEED"]))

class Painted(BaseModel):
    colours: set[str]
    id: uuid.UUID = Field(default_factory=uuid.uuid4)

def paint(colour: Colour, day: datetime.date = TODAY) -> str:
    return "Painted."

model = ScriptedModel(call("paint", colour="red"), "Done.", '{"colours": ["a", "b", "c", "d"]}')
agent = Agent([paint], model=model, instructions=lambda _: f"It is {TODAY}.", output_type=Painted)
"""


@pytest.mark.slow
def test_another_process_on_another_day_replays_alike(tmp_path):
    (tmp_path / "painter.py").write_text(AGENT)

    def loopcap(seed, *words):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONHASHSEED": seed}, "text": True}
        done = subprocess.run(
            [sys.executable, "-m", "loopcap", *words], capture_output=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr

    loopcap("1", "run", "painter.py:agent", "Paint it", "--thread", "t")
    loopcap("1", "export", "t", "-o", "t.json")
    loopcap("2", "replay", "t.json")


def test_hooks_a_sub_agent_and_a_question_replay(db, exported):
    ran = []

    class Loud:
        def wrap_tool_call(self, ctx, call, call_next):
            return call_next(call) + "!"

    def size(item: str) -> str:
        ran.append("size")
        raise Ask("Which size?")

    def swap(item: str) -> str:
        ran.append("swap")
        return "Swapped"

    def build(*replies, approval=True):
        inner = Agent([size, tool(swap, approval=approval)], name="inner")
        model = ScriptedModel(*replies)
        return Agent([inner.as_tool("Swaps.")], model=model, hooks=[Loud()], db=db)

    calls = call("inner", task="Swap"), call("size", item="a"), call("swap", item="a")
    agent = build(*calls, "Swapped it.", "Done.")
    asked = agent.run("Swap it", thread_id="t").pending[0]
    approval = agent.resume("t", answers={asked.id: "M"}).pending[0]
    recorded = agent.resume("t", approve=approval.id, by="u7")

    (replayed,) = assert_replays(exported(), build())
    assert [call.result for call in replayed.evidence] == [
        call.result for call in recorded.evidence
    ]
    assert ran == ["size", "swap"]
    with pytest.raises(AssertionError, match="does not replay"):
        assert_replays(exported(), build(approval=False))
