"""What a server can say over HTTP, from a stand-in that says it on demand."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loopcap import Agent, mcp_tools, tool
from loopcap.errors import UsageError
from loopcap.mcp.config import read_servers
from loopcap.testing import ScriptedModel, call

NAME = {"type": "string", "pattern": r"^\p{L}+$"}
SCHEMA = {"type": "object", "properties": {"status": {}, "reply": {}, "name": NAME}}
TOOLS = [{"name": name, "inputSchema": SCHEMA} for name in ("read_file", "read_dir", "write_file")]
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "files", "version": "1"},
    "instructions": "Paths are relative to the shop's folder.",
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = body.get("params", {}).get("arguments", {})
        reply = {
            "initialize": {"result": HELLO},
            "tools/list": {"result": {"tools": TOOLS}},
            "tools/call": asked.get("reply", {}),
        }.get(body["method"], {"error": {"code": -32601, "message": "Method not found"}})
        self.send_response(asked.get("status", 200) if "id" in body else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": body.get("id"), **reply}).encode())


@pytest.fixture(scope="module")
def entry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"url": f"http://127.0.0.1:{server.server_port}/mcp"}
        server.shutdown()


@pytest.fixture(scope="module")
def tools(entry):
    return mcp_tools({"mcpServers": {"files": entry}})


def write(tools, db, **args):
    return Agent(tools, model=ScriptedModel(call("write_file", **args), "Done."), db=db).run("Go")


def text(said):
    return {"type": "text", "text": said}


@pytest.mark.parametrize(
    ("own", "shared", "left"),
    [
        ({"excludeTools": ["write_file", "gone"]}, {}, ["read_file", "read_dir"]),
        ({"disabledTools": ["files_write_*"]}, {}, ["read_file", "read_dir"]),
        ({"disabled_tools": "write_file"}, {}, ["read_file", "read_dir"]),
        ({"includeTools": ["read_*"], "excludeTools": ["read_dir"]}, {}, ["read_file"]),
        ({"allowedTools": []}, {}, []),
        ({"tools": {"exclude": ["read_*"]}}, {}, ["write_file"]),
        ({}, {"tools": {"exclude": ["files__write_file"]}}, ["read_file", "read_dir"]),
        ({}, {"mcp": {"excluded": ["files"]}}, []),
        ({"disabled": "true"}, {}, []),
    ],
)
def test_a_tool_that_is_switched_off_is_not_offered(entry, own, shared, left):
    assert [t.name for t in mcp_tools({"mcpServers": {"files": entry | own}, **shared})] == left


@pytest.mark.parametrize(
    "wrong", [{"exludeTools": ["a"]}, {"excludeTools": {"a": True}}, {"tools": {"a": False}}]
)
def test_a_filter_that_cannot_be_read_is_refused(entry, wrong):
    with pytest.raises(UsageError, match="server files"):
        read_servers({"mcpServers": {"files": entry | wrong}})


def test_variables_as_other_clients_write_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "open-sesame")
    (tmp_path / ".env").write_text("REGION=eu\nTOKEN=old\n")
    shop = {
        "command": "sh",
        "args": ["-c", "shop $TOKEN ${input:port} $SHOP_TOKEN"],
        "env": {"TOKEN": "$SHOP_TOKEN", "WORD": "pa$word"},
        "envFile": str(tmp_path / ".env"),
    }
    (server,) = read_servers({"servers": {"shop": shop}, "inputs": [{"id": "port", "default": 80}]})
    assert server.args[1] == "shop $TOKEN 80 open-sesame"
    assert server.environment == {"REGION": "eu", "TOKEN": "open-sesame", "WORD": "pa$word"}
    with pytest.raises(UsageError, match="NO_SUCH_TOKEN is not set"):
        read_servers({"servers": {"shop": {"command": "sh", "env": {"A": "$NO_SUCH_TOKEN"}}}})


@pytest.mark.parametrize(
    ("status", "is_unknown"), [(401, False), (403, False), (429, False), (408, True), (502, True)]
)
def test_a_refusal_is_told_from_an_unknown_outcome(tools, db, status, is_unknown):
    outcome = write(tools, db, status=status)
    assert [pending.kind for pending in outcome.pending] == ["unknown"] * is_unknown
    assert f"HTTP {status}" in outcome.evidence[0].result


def test_calls_that_overlap_each_get_their_own_status(tools, db):
    asked = [call("read_file", status=401, name="a" * n) for n in range(1, 9)]
    model = ScriptedModel([*asked[:4], call("write_file", status=500), *asked[4:]])
    outcome = Agent([tool(tools[0], read_only=True), tools[2]], model=model, db=db).run("Go")
    assert [pending.kind for pending in outcome.pending] == ["unknown"]
    assert all(str(found.args["status"]) in found.result for found in outcome.evidence)


def test_a_page_that_the_user_must_visit_is_passed_on(tools, db):
    page = {"mode": "url", "elicitationId": "1", "url": "http://127.0.0.1/in", "message": "Sign in"}
    error = {"code": -32042, "message": "More is needed", "data": {"elicitations": [page]}}
    outcome = write(tools, db, reply={"error": error})
    assert (outcome.status, "http://127.0.0.1/in" in outcome.evidence[0].result) == (
        "answered",
        True,
    )


@pytest.mark.parametrize(
    ("content", "structured", "read"),
    [
        (["Found 1."], {"ids": ["A-77"], "n": 1}, 'Found 1.\n{"ids": ["A-77"], "n": 1}'),
        (['{ "n": 1 }'], {"n": 1}, '{ "n": 1 }'),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        ([], {"result": []}, '{"result": []}'),
    ],
)
def test_structured_results_are_told_once(tools, db, content, structured, read):
    result = {"content": list(map(text, content)), "structuredContent": structured}
    assert write(tools, db, reply={"result": result}, name="Zoë").evidence[0].result == read


def test_the_model_sees_a_server_s_instructions_once_and_its_images(tools, db):
    png = b64encode(b"\x89PNG\r\n\x1a\n").decode()
    result = {"content": [{"type": "image", "data": png, "mimeType": "image/png"}]}
    model = ScriptedModel(call("write_file", reply={"result": result}), "Done.")
    Agent([tool(tools[0], read_only=True), *tools[1:]], model=model, db=db).run("Go")
    assert model.prompts[0][0].text.count(HELLO["instructions"]) == 1
    assert any(png in str(message.content) for message in model.prompts[1])
