"""Other agent libraries, in an environment of their own, with their telemetry off."""

import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / "build" / "peers"
TELEMETRY_OFF = {
    "AGNO_TELEMETRY": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


def peer_python(requirements: str = "speed.txt") -> str:
    """The peers' interpreter. They are installed on first use, and when their versions change."""
    python, installed = HOME / "bin" / "python", HOME / requirements
    wanted = Path(__file__).with_name(requirements)
    if not (installed.exists() and installed.read_text() == wanted.read_text()):
        print(f"Installing the peers in {HOME}", file=sys.stderr)
        venv.create(HOME, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return str(python)


def environment() -> dict[str, str]:
    """This process's variables without keys, and with nothing that would export a trace."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.endswith("_API_KEY") and not name.startswith("OTEL_")
    }
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles the peers, but not this checkout.
    return {**kept, **TELEMETRY_OFF, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'src'}"}


@contextmanager
def fake_provider() -> Iterator[str]:
    """The URL of the fake model server. It has its own process, so its CPU counts for nobody."""
    command = [sys.executable, "-m", "benchmarks.peers.provider", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"{server.stdout.readline().strip()}/v1"
        finally:
            server.terminate()
