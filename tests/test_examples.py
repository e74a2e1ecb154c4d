"""The programs in examples/ do what they say."""

import json
import os
import runpy
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import loopcap
from loopcap.testing import ScriptedModel, call

EXAMPLES = Path(__file__).parents[1] / "examples"
REQUEST = """
import json, os, signal, sys
import sqlalchemy as sa
from fastapi.testclient import TestClient
from loopcap.models import guard
from loopcap.testing import ScriptedModel

method, path, user, body, replies, dies = json.loads(sys.argv[1])
guard.load_model = lambda *_, model=ScriptedModel(*replies), **__: model
from application import app, pool

if dies:  # Once the refund is committed, and before the tool returns.
    sa.event.listen(pool, "checkin", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
print(TestClient(app).request(method, path, json=body, headers={"X-User": user}).text)
"""


@pytest.mark.slow
def test_the_application_is_killed_in_a_sub_agents_action_and_repeats_nothing(tmp_path):
    def request(method, path, user, body, *replies, dies=False):
        command = [
            sys.executable,
            "-c",
            REQUEST,
            json.dumps([method, path, user, body, replies, dies]),
        ]
        paths = os.pathsep.join([str(EXAMPLES), *sys.path])
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == (-signal.SIGKILL if dies else 0), done.stderr
        return None if dies else json.loads(done.stdout)

    def pending(outcome, kind):
        assert [each["kind"] for each in outcome["pending"]] == [kind]
        return outcome["pending"][0]["id"]

    def dump(name):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            return "\n".join(db.iterdump())

    said = {"text": "Refund to 4111 1111 1111 1111"}
    asked = request("POST", "/threads/t", "u42", said, call("ask_customer", question="Which?"))
    replies = call("billing", task="Refund 17"), call("refund", order_id="17")
    path = f"/threads/t/answers/{pending(asked, 'question')}"
    approval = pending(request("POST", path, "u42", {"text": "17"}, *replies), "approval")
    decide = ("POST", "/threads/t/decisions", "staff")
    request(*decide, {"approve": [approval]}, dies=True)
    unknown = pending(request(*decide, {}), "unknown")
    receipt = {"order_id": "17", "refunded": True}
    ended = request(*decide, {"done": [unknown]}, "Refunded.", "Refunded.", json.dumps(receipt))

    assert (ended["status"], ended["output"]) == ("answered", receipt)
    assert [each["by"] for each in ended["decisions"]] == ["u42", "staff", "staff"]
    assert dump("shop.db").count("INSERT") == 1
    assert ("[card]" in dump("default.db"), "4111 " in dump("default.db")) == (True, False)
    assert request("DELETE", "/me", "u42", None) == 1
    assert not any(word in dump("default.db") for word in ("u42", "Refund"))


def with_id(asked, number=0):
    return {**asked, "id": f"call_{number}"}


@pytest.mark.parametrize(
    ("name", "replies", "last_line"),
    [
        ("react", [with_id(call("refund", order_id="17")), "Refunded."], "Approved: Refunded."),
        ("planner", [with_id(call("Plan", steps=["a", "b"])), "A", "B"], "Wrapped: ['A', 'B']"),
        (
            "support",
            [with_id(call("track_order", order_id=f"{n}"), n) for n in range(3)],
            "Wrapped: A person will write",
        ),
    ],
)
def test_a_graph_runs_bare_and_wrapped(name, replies, last_line, monkeypatch, capsys):
    with ScriptedModel(*replies * 2) as model:
        monkeypatch.setattr(loopcap, "load_model", lambda **_: model)
        runpy.run_path(str(EXAMPLES / "graphs" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)


@pytest.mark.slow
def test_mypy_infers_the_type_of_an_output(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from pydantic import BaseModel\nfrom loopcap import Agent\n"
        "class Receipt(BaseModel): ...\n"
        "reveal_type(Agent(output_type=Receipt).run('Hi').output)\n"
    )
    command = [sys.executable, "-m", "mypy", program]  # From the root, where its cache is.
    done = subprocess.run(command, cwd=EXAMPLES.parent, capture_output=True, text=True)
    assert 'Revealed type is "program.Receipt | None"' in done.stdout, done.stdout
