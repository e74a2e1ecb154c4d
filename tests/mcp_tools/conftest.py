import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

SERVER = str(Path(__file__).with_name("shop_server.py"))


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_gone(pid):
    try:
        os.kill(int(pid), 0)
        return "Z" in subprocess.getoutput(f"ps -o stat= -p {pid}")
    except ProcessLookupError:
        return True


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


@pytest.fixture
def stdio(ledger):
    return {"command": sys.executable, "args": [SERVER], "env": {"LEDGER": str(ledger)}}


@pytest.fixture
def serve(ledger):
    """Starts the shop over HTTP, always on the same loopback port, and returns its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start(transport="streamable-http"):
        command = [sys.executable, SERVER, transport, str(port)]
        server = subprocess.Popen(command, env={**os.environ, "LEDGER": str(ledger)})
        stack.enter_context(server)
        stack.callback(server.kill)
        until(is_up)
        return f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"

    with ExitStack() as stack:
        yield start
