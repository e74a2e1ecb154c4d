import json
import threading

import pytest
from typer.testing import CliRunner

from loopcap.cli.app import app
from loopcap.models.providers.table import PROVIDERS
from tests.providers.stand_ins import STAND_INS
from tests.providers.stand_ins.base import Events, Turn
from tests.providers.stand_ins.chat import Chat, Gemini


def able(seen):
    asked = seen.said[-1]
    if seen.results:
        return Turn(seen.results[0][-20:])
    if seen.tools:
        return Turn(
            calls=[(seen.tools[0], {"locker": name}) for name in ("B7", "C2") if name in asked]
        )
    return Turn('{"city": "Oslo", "days": 3}' if "JSON" in asked else "1, 2, 3, 4, 5 and so on.")


def examine(name, *flags):
    result = CliRunner().invoke(app, ["doctor", "--model", name, "--json", *flags])
    report = json.loads(result.stdout)
    assert result.exit_code == (report["verdict"] == "fault")
    return report


def those(verdict, report):
    return {c["check"]: c["detail"] for c in report["checks"] if c["verdict"] == verdict}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_sound_provider_passes(provider, stand_in):
    report = examine(stand_in(STAND_INS[provider], able).name)
    assert (report["verdict"], report["usage"]["requests"]) == ("ok", 7), report
    assert those("note", report).keys() <= {"window"} | (
        {"parallel calls"} if provider == "groq" else set()
    )


def test_a_weak_model_is_no_fault(stand_in):
    report = examine(stand_in(Chat, lambda seen: Turn("Lockers are nice things.")).name)
    assert report["verdict"] == "weak"
    assert list(those("weak", report)) == [
        "call",
        "parallel calls",
        "result sent back",
        "typed output",
    ]


def test_a_server_that_reads_slowly_is_no_fault(stand_in):
    finished = threading.Event()

    def slow(seen):
        if seen.said[0].startswith("Remember"):
            finished.wait()
        return able(seen)

    server = stand_in(Chat, slow)
    server.handle_error = lambda *_: None  # Nobody is left to read the late reply.
    report = examine(server.name, "--timeout", "3")
    finished.set()
    assert (report["verdict"], "--timeout" in those("note", report)["window"]) == ("ok", True)


class NoParser(Chat):
    def think(self, seen):
        turn = super().think(seen)
        written = [json.dumps({"name": name, "arguments": args}) for name, args in turn.calls]
        return Turn(turn.text or "".join(f"<tool_call>{call}</tool_call>" for call in written))


class NoTools(Chat):
    def reply(self, path, body):
        return super().reply(path, {name: v for name, v in body.items() if name != "tools"})


class NoResults(Chat):
    def reply(self, path, body):
        blank = [m | {"content": ""} if m["role"] == "tool" else m for m in body["messages"]]
        return super().reply(path, body | {"messages": blank})


class CutsPrompts(Chat):
    def reply(self, path, body):
        while self.counted(body) > 4096:
            del body["messages"][1]
        return super().reply(path, body)


class CutsStreams(Chat):
    def reply(self, path, body):
        reply = super().reply(path, body)
        return Events(reply[:3]) if body.get("stream") else reply


class LosesSignatures(Gemini):
    def reply(self, path, body):
        for call in (call for m in body["messages"] for call in m.get("tool_calls", ())):
            call.pop("extra_content", None)
        return super().reply(path, body)


@pytest.mark.parametrize(
    ("kind", "checks", "said"),
    [
        (NoParser, ["call"], "--tool-call-parser"),
        (NoTools, ["call"], "never reach the model"),
        (NoResults, ["result sent back"], "tool role"),
        (CutsPrompts, ["window"], "in silence"),
        (CutsStreams, ["parallel calls", "streaming"], "ended before it was finished"),
        (LosesSignatures, ["result sent back"], "thought_signature"),
    ],
)
def test_a_broken_server_s_fault_is_named(stand_in, kind, checks, said):
    faults = those("fault", examine(stand_in(kind, able).name))
    assert (list(faults), said in faults[checks[-1]]) == (checks, True)


def test_a_wrong_key_ends_the_checks(stand_in, monkeypatch):
    server = stand_in(Chat, able)
    monkeypatch.setenv(server.key_env, "a-wrong-key")
    result = CliRunner().invoke(app, ["doctor", "--model", server.name])
    assert (result.exit_code, len(server.bodies)) == (1, 1)
    assert "Set OPENAI_API_KEY" in result.stdout
