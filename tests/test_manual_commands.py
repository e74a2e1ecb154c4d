"""The manual's shell blocks run under `bash -e`, with a fake model and free ports."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loopcap.cli.app import app
from tests.acceptance import fake_provider
from tests.acceptance.fake_provider import Call, Reply
from tests.services import free_port, missing
from tests.test_manual import ROOT, blocks

# `make` only prints its recipes, since `make test` would start these tests again.
PRELUDE = """
make() { command make -n -C "$ROOT" "$@"; }
served() { curl -sf --retry 120 --retry-delay 1 --retry-all-errors 127.0.0.1:8000/healthz; }
loopcap() {
  if [ "$1" != serve ]; then command loopcap "$@"; return; fi
  command loopcap "$@" --port 8000 &
  served
}
temporal() {
  if [ "$1" != server ]; then command temporal "$@" --address 127.0.0.1:7233; return; fi
  TEMPORAL_VERSION_CHECK_DISABLED=1 command temporal "$@" --port 7233 --headless \
    --dynamic-config-value frontend.enableServerVersionCheck=false
}
"""
SHOP = '''
from loopcap import Agent, tool

@tool(approval=True)
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded {order_id}."

agent = Agent([refund], name="shop")
'''
CASES = "- {message: Refund order 17, actions: [{tool: refund, args: {order_id: '17'}}]}\n"
# The call that the model makes for a message with these words.
CALLS = {
    "Refund order 17": ("refund", '{"order_id": "17"}'),
    "disk on web-1?": ("disk_usage", '{"host": "web-1"}'),
    "disk on web-2": ("disk_usage", '{"host": "web-2"}'),
    "disk on db-1": ("disk_usage", '{"host": "db-1"}'),
    "web-1 is over": ("purge_logs", '{"host": "web-1"}'),
    "logs on db-1": ("purge_logs", '{"host": "db-1"}'),
    "Is nginx": ("service_status", '{"host": "web-2", "service": "nginx"}'),
    "Restart it now": ("restart_service", '{"host": "web-2", "service": "nginx"}'),
    "Restart postgres": ("restart_service", '{"host": "db-1", "service": "postgres"}'),
}
# Each block's output holds these. A new block fails until it is listed.
SHOWN = {
    "README.md-0": ["loopcap qa --sample", "pytest"],
    "README.md-1": [
        "Run: answered",
        "GPT-3 in 2020",
        "Step 1 done",
        "Serving support, qa, docs, plan",
    ],
    "evals.md-0": ["8 of 8", "Added the case to cases.yaml"],
    "evals.md-1": ["Saved the baseline", "100% before, 100% now"],
    "flaky-tests.md-0": ["1 broken, 1 flaky, 1 stable", "Run: answered"],
    "operations.md-0": ["Working on shop", "Refunded 17."],
    "server.md-0": ["Refunded 17."],
}


def decide(behaviour, tool, request, *_):
    """Make the call that a message asks for, and answer with its result."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return Reply(last["content"])
    calls = tuple(Call("c1", *call) for words, call in CALLS.items() if words in last["content"])
    return Reply(calls=calls) if calls else Reply("I cannot do that.")


def bash(script):
    """Run a script to its end, stop what it left running, and return its status and output."""
    ports = {"8000": str(free_port()), "7233": str(free_port())}
    script = re.sub("|".join(ports), lambda usual: ports[usual[0]], PRELUDE + script)
    with Path("output").open("w") as out:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
        shell = subprocess.Popen(["bash", "-ec", script], start_new_session=True, **streams)
    try:
        return shell.wait(240), Path("output").read_text("utf-8")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


BLOCKS = {block.id: block.values[0] for block in blocks("sh", "bash", "console")}


def marked(name):
    has_server = "loopcap serve" in BLOCKS[name] or "curl" in BLOCKS[name]
    return pytest.param(name, marks=[pytest.mark.slow] * has_server)


@pytest.mark.parametrize("name", [*map(marked, BLOCKS)])
def test_a_block_of_commands_runs(name, provider, tmp_path, monkeypatch, request):
    code = BLOCKS[name]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fake_provider, "decide", decide)
    variables = {
        "ROOT": ROOT,
        "HOME": tmp_path,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LOOPCAP_CACHE": tmp_path / "cache",
        "LOOPCAP_MODEL": "openai:answer",
        "LOOPCAP_TOKEN": "a-token-for-the-manual",
        "OPENAI_BASE_URL": f"{provider.url}/v1",
    }
    shutil.copytree(ROOT / "examples", "examples")
    Path("shop.py").write_text(SHOP)
    Path("cases.yaml").write_text(CASES)
    if "createdb" in code:
        postgres = request.getfixturevalue("postgres")
        variables |= {"PGHOST": "127.0.0.1", "PGPORT": postgres.port, "PGUSER": "loopcap"}
        code += "served\n" + BLOCKS["server.md-0"]  # Only the worker can do this run.
    elif "curl" in code:
        code = "loopcap serve shop.py:agent\n" + code
    for program in ("jq", "temporal"):
        if f"{program} " in code and not shutil.which(program):
            missing(f"needs `{program}` on PATH")
    for variable, value in variables.items():
        monkeypatch.setenv(variable, str(value))
    if "THREAD" in code:
        started = CliRunner().invoke(app, ["run", "shop.py:agent", "Hello", "--thread", "THREAD"])
        assert started.exit_code == 0, started.output

    status, output = bash(code)

    assert status == 0, output
    assert all(words in output for words in SHOWN[name]), output
