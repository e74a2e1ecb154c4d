import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from loopcap.cli.app import app


@pytest.fixture(autouse=True)
def unconfigured(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector(monkeypatch):
    """An OTLP collector on loopback. It lists each span's service and name."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                about = {pair.key: pair.value.string_value for pair in batch.resource.attributes}
                names = [span.name for scope in batch.scope_spans for span in scope.spans]
                received.extend((about["service.name"], name) for name in names)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


def test_a_command_sends_its_spans_before_it_exits(collector, provider, tmp_path):
    (tmp_path / "mine.py").write_text("import loopcap\nagent = loopcap.Agent()")
    (tmp_path / ".env").write_text("OTEL_TRACES_EXPORTER=otlp,console")
    model = ["--model", "openai:answer", "--base-url", f"{provider.url}/v1"]
    command = [sys.executable, "-m", "loopcap", "run", "mine.py:agent", "Go", "--json", *model]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["status"] == "answered"
    assert '"name": "chat answer"' in done.stderr
    assert collector == [("loopcap", "chat answer"), ("loopcap", "invoke_agent agent")]


@pytest.mark.parametrize(
    ("variables", "providers", "said"),
    [
        ({}, 0, ""),
        ({"OTEL_SERVICE_NAME": "shop"}, 0, ""),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1"}, 1, ""),
        (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "OTEL_TRACES_EXPORTER": "none"},
            0,
            "",
        ),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "true"}, 0, ""),
        ({"OTEL_TRACES_EXPORTER": "carrier-pigeon"}, 0, "carrier-pigeon is not installed"),
    ],
)
def test_export_starts_only_when_asked_and_stops_no_command(
    variables, providers, said, monkeypatch
):
    started = []
    monkeypatch.setattr(trace, "set_tracer_provider", started.append)
    done = CliRunner().invoke(app, ["threads"], env=variables)
    assert (done.exit_code, len(started), bool(done.stderr)) == (0, providers, bool(said))
    assert said in done.stderr
