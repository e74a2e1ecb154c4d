import asyncio
import gc
import json
import os
import signal
import subprocess
import sys

import pytest

from loopcap import Agent, LoopcapError, mcp_tools
from loopcap.mcp import connection as mcp_connection
from loopcap.testing import ScriptedModel, call
from tests.mcp_tools.conftest import is_gone, until


def shop(entry, **settings):
    return {tool.name: tool for tool in mcp_tools({"mcpServers": {"shop": entry | settings}})}


def agent_of(tools, db, *replies):
    return Agent(tools.values(), model=ScriptedModel(*replies, "Done."), db=db)


def results(outcome):
    return [(found.ok, found.result) for found in outcome.evidence]


def test_tools_work_from_sync_and_async_code_and_hints_need_trust(stdio, db):
    async def load():
        return shop(stdio)

    tools = asyncio.run(load())  # They outlive the loop that loaded them.
    assert not any(tool.read_only or tool.idempotent or tool.approval for tool in tools.values())
    asked = [
        call("get_order", order_id="17"),
        call("get_order", order_id="0"),
        call("get_order", order="17"),
        call("label_print", config="A4", self=2),
    ]
    expected = [
        (True, "Order 17 has shipped."),
        (False, "Error: Error executing tool get_order: There is no order 0."),
        (True, "2 A4\n[The image/png image is left out.]"),
    ]
    assert results(agent_of(tools, db, asked).run("Go")) == expected
    assert results(asyncio.run(agent_of(tools, db, asked).arun("Go"))) == expected

    pid = agent_of(tools, db, call("process")).run("Go").evidence[0].result
    del tools
    until(lambda: gc.collect() is None or is_gone(pid))


def test_an_action_waits_for_approval_and_runs_once(stdio, db, ledger):
    tools = shop(stdio, trust=True, approval=True)
    marks = [(tools[n].read_only, tools[n].idempotent) for n in ("get_order", "reserve", "refund")]
    assert marks == [(True, False), (False, True), (False, False)]
    refund = call("refund", order_id="17")
    agent = agent_of(tools, db, call("get_order", order_id="17"), refund, refund)
    (pending,) = agent.run("Go", thread_id="t").pending
    assert (pending.kind, pending.tool, ledger.read_text()) == ("approval", "refund", "")
    assert agent.resume("t", approve=pending.id).status == "answered"
    assert ledger.read_text() == "17\n"


def test_a_death_in_mid_call_is_unknown_and_the_next_call_reconnects(stdio, db, ledger):
    tools = shop(stdio)
    for fault in ("raise", "exit"):
        agent = agent_of(tools, db, call("refund", order_id=fault), call("refund", order_id="17"))
        (pending,) = agent.run("Go", thread_id=fault).pending
        assert pending.kind == "unknown"
        assert results(agent.resume(fault, done=pending.id))[1] == (True, "Refunded 17.")
    assert ledger.read_text().split() == ["raise", "17", "exit", "17"]


def test_a_death_while_idle_costs_no_call(stdio, db):
    tools = shop(stdio)
    os.kill(pid := int(tools["process"].invoke({})), signal.SIGKILL)
    until(lambda: is_gone(pid))
    outcome = agent_of(tools, db, call("refund", order_id="17")).run("Go")
    assert results(outcome) == [(True, "Refunded 17.")]


@pytest.mark.slow
def test_a_trusted_idempotent_action_is_retried_with_the_same_key(stdio, db, ledger):
    outcome = agent_of(shop(stdio, trust=True), db, call("reserve")).run("Go")
    assert results(outcome) == [(True, "Reserved.")]
    first, second = ledger.read_text().split()
    assert first == second


@pytest.mark.slow
def test_a_deadline_holds_and_only_a_stuck_server_is_replaced(stdio, db, monkeypatch):
    monkeypatch.setattr(mcp_connection, "PROBE_SECONDS", 2)
    tools = shop(stdio, timeout=0.5)
    pid = tools["process"].invoke({})
    for blocking in (False, True):
        outcome = agent_of(tools, db, call("stall", blocking=blocking)).run("Go")
        assert [pending.kind for pending in outcome.pending] == ["unknown"]
        assert (tools["process"].invoke({}) != pid) == blocking
    until(lambda: is_gone(pid))


@pytest.mark.parametrize(
    "transport",
    [
        "sessions",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("streamable-http", "sse")),
    ],
)
def test_http_sends_headers_and_survives_a_restart(serve, transport, db, ledger):
    tools = shop({"url": serve(transport), "headers": {"Authorization": "Bearer open-sesame"}})
    assert tools["settings"].invoke({}).startswith("token [key],")
    died = agent_of(tools, db, call("refund", order_id="exit")).run("Go")
    assert [pending.kind for pending in died.pending] == ["unknown"]

    ((ok, said),) = results(agent_of(tools, db, call("refund", order_id="16")).run("Go"))
    assert not ok
    assert "Cannot" in said

    serve(transport)
    outcome = agent_of(tools, db, call("refund", order_id="17")).run("Go")
    assert results(outcome) == [(True, "Refunded 17.")]
    assert ledger.read_text().split() == ["exit", "17"]


@pytest.mark.slow
def test_a_retry_that_cannot_connect_leaves_the_action_unknown(serve, db):
    outcome = agent_of(shop({"url": serve()}, trust=True), db, call("reserve")).run("Go")
    assert [pending.kind for pending in outcome.pending] == ["unknown"]


@pytest.mark.slow
def test_a_wrong_path_gives_the_status_and_not_the_key(serve):
    with pytest.raises(LoopcapError, match="HTTP 404") as raised:
        shop({"url": f"{serve()}/nothing?api_key=open-sesame"})
    assert "sesame" not in str(raised.value)


@pytest.mark.slow
def test_names_that_clash_get_their_server_in_front(stdio):
    servers = {"eu shop": stdio | {"tools": ["refund"]}}
    servers["us"] = stdio | {"tools": ["refund", "process"], "approval": ["process"]}
    marks = {tool.name: tool.approval for tool in mcp_tools({"mcpServers": servers})}
    assert marks == {"eu_shop_refund": False, "us_refund": False, "process": True}
    with pytest.raises(LoopcapError, match="no tool refnud"):
        shop(stdio, approval=["refnud"])


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import os; exit('bad token ' + os.environ['TOKEN'])", r"It said: bad token \[key\]"),
        ("import sys; print('hello'); sys.stdin.read()", "did not answer within 1 seconds"),
        (None, "No such file"),
    ],
)
def test_a_server_that_does_not_start_is_explained(code, said, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_SECONDS", 1 if "hello" in str(code) else 60)
    command = sys.executable if code else "no-such-program"
    with pytest.raises(LoopcapError, match=f"MCP server shop.*{said}"):
        shop({"command": command, "args": ["-c", str(code)], "env": {"TOKEN": "open-sesame"}})


@pytest.mark.slow
def test_the_command_reconnects_on_resume_and_stores_no_secret(stdio, provider, tmp_path, ledger):
    stdio["env"] |= {"SHOP_TOKEN": "${SHOP}", "REGION": "europe"}
    config = {"mcpServers": {"shop": stdio | {"approval": True}}}
    (tmp_path / "mcp.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(
        "import loopcap\ndef refund(): ...\nagent = loopcap.Agent([refund])"
    )

    def loopcap(*args, cwd):
        command = [sys.executable, "-m", "loopcap", *args, "--json"]
        env = {**os.environ, "SHOP": "open-sesame", "MY_API_KEY": "not-for-servers"}
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    model = ["--model", "openai:steps-1:settings", "--base-url", f"{provider.url}/v1"]
    first = loopcap("run", "mine.py:agent", "Go", "--mcp", "mcp.json", *model, cwd=tmp_path)
    last = loopcap("resume", first["thread_id"], "--approve", first["pending"][0]["id"], cwd="/")
    assert last["evidence"][0]["result"] == "token [key], region europe, key None"
    assert not any(b"sesame" in file.read_bytes() for file in tmp_path.glob("default.db*"))


@pytest.mark.slow
@pytest.mark.parametrize("end", ["exit()", "os.kill(os.getpid(), 9)", "stuck"])
def test_no_server_outlives_the_program(stdio, end):
    stuck = "asyncio.run(asyncio.wait_for(t['stall'].ainvoke({'blocking': True}), 1))"
    program = (
        "import asyncio, json, os, sys, loopcap\n"
        "t = {tool.name: tool for tool in loopcap.mcp_tools(json.loads(sys.argv[1]))}\n"
        "print(t['process'].invoke({}), flush=True)\n"
    ) + (stuck if end == "stuck" else end)
    config = json.dumps({"mcpServers": {"shop": stdio}})
    done = subprocess.run([sys.executable, "-c", program, config], capture_output=True, text=True)
    until(lambda: is_gone(done.stdout), seconds=10)
