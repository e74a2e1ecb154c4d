"""The same conversation with a stand-in for each named provider."""

import signal
import subprocess
import sys
from base64 import b64encode

import genai_prices
import pytest

from loopcap import Agent, Budget, tool
from loopcap.models.providers.table import PROVIDERS
from tests.providers import refunds
from tests.providers.refunds import Receipt, refunds_agent
from tests.providers.stand_ins import STAND_INS
from tests.providers.stand_ins.base import THOUGHT, Turn

ANSWER = "Order 2 is refunded, and the money has arrived."
STEPS = [("get_order", "1"), ("get_order", "2"), ("refund", "2"), ("track", "2")]
each_provider = pytest.mark.parametrize("provider", PROVIDERS)


def clerk(seen):
    if not seen.tools:
        return Turn('{"order": "2", "refunded": true}')
    if seen.said[-1].startswith("Note"):
        return Turn("Noted.")
    done = len(seen.results)
    steps = STEPS[done : max(done + 1, 2)]
    return Turn("" if steps else ANSWER, [(name, {"order": order}) for name, order in steps])


@pytest.mark.slow
@each_provider
def test_the_whole_conversation(provider, stand_in, db, tmp_path):
    server, ledger = stand_in(STAND_INS[provider], clerk), tmp_path / "ledger"
    agent = refunds_agent(server.name, db, ledger)

    waiting = list(agent.stream("Refund what came broken.", thread_id="t"))[-1].outcome
    assert [found.args["order"] for found in waiting.evidence] == ["1", "2"], waiting.answer
    assert waiting.usage.cycles == (3 if provider == "groq" else 2)
    assert ([pending.tool for pending in waiting.pending], ledger.exists()) == (["refund"], False)

    command = [sys.executable, refunds.__file__, server.name, db, ledger, waiting.pending[0].id]
    assert subprocess.run(command).returncode == -signal.SIGKILL

    events = list(agent.stream_resume("t"))
    outcome, deltas = events[-1].outcome, [e.text for e in events if e.type == "text_delta"]
    assert (outcome.answer, outcome.output) == (ANSWER, Receipt(order="2", refunded=True))
    assert ("".join(deltas), len(deltas) > 1, ledger.read_text()) == (ANSWER, True, "2\n")
    assert outcome.usage.output_tokens == 30 * outcome.usage.cycles
    assert (outcome.usage.cost_usd > 0) == (provider != "ollama")
    # Nothing that the server attached was ever missing or changed.
    assert not [said for said in server.refusals if "signature" in said or "easoning " in said]

    server.window, before = 4000, len(server.refusals)
    talker = refunds_agent(server.name, db, ledger, output_type=None)
    for n in range(3):
        assert talker.run(f"Note {n}: {'word ' * 1100}", thread_id="t").answer == "Noted."
    assert any(str(server.window) in said or "context" in said for said in server.refusals[before:])
    assert server.seen[-1].said[-1].startswith("Note 2")


@each_provider
def test_a_thread_can_come_from_any_other_provider(provider, stand_in, db, tmp_path):
    names = list(PROVIDERS)
    for each in (names[names.index(provider) - 1], provider):
        server = stand_in(STAND_INS[each], clerk)
        agent = refunds_agent(server.name, db, tmp_path / "ledger", output_type=None)
        waiting = agent.run("Refund what came broken.", thread_id="t")
        assert agent.resume("t", approve=waiting.pending[0].id).answer == ANSWER
    assert "Refunded 2." in str(server.bodies[-1]).partition(ANSWER)[0]
    assert THOUGHT not in str(server.bodies[-1]).partition(ANSWER)[0]


@each_provider
def test_files_reach_the_model(provider, stand_in, db, tmp_path):
    photo, scan, pdf = b"\x89PNG\r\n\x1a\nphoto", b"\x89PNG\r\n\x1a\nscan", b"%PDF-1.7 invoice"

    @tool(read_only=True)
    def scanner() -> bytes:
        """Scan the label."""
        return scan

    def mind(seen):
        return Turn("Seen.") if len(server.seen) > 1 else Turn(calls=[("scanner", {})])

    server = stand_in(STAND_INS[provider], mind)
    files = {"photo.png": photo} | ({"invoice.pdf": pdf} if server.takes_pdfs else {})
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    agent = Agent([scanner], model=server.name, db=db)
    assert agent.run("Look", files=[tmp_path / name for name in files]).answer == "Seen."
    assert server.seen[-1].files == [b64encode(data).decode() for data in (*files.values(), scan)]


@each_provider
def test_a_wrong_key_ends_the_run_at_once(provider, stand_in, db, monkeypatch):
    server = stand_in(STAND_INS[provider], clerk)
    monkeypatch.setenv(server.key_env, "a-wrong-key")
    outcome = Agent(model=server.name, db=db).run("Go")
    assert (outcome.reason, len(server.bodies)) == ("model_error", 1)
    assert f"Set {server.key_env}" in outcome.answer


@pytest.mark.parametrize(("result_words", "window"), [(150, None), (2500, None), (150, 8000)])
def test_most_of_a_long_run_is_read_from_claude_s_cache(stand_in, db, result_words, window):
    @tool(read_only=True)
    def page(number: int) -> str:
        """Read a page."""
        return f"Page {number}: " + "word " * (result_words if number % 10 == 5 else 150)

    def reader(seen):
        number = len(server.seen)
        return Turn("Read.") if number > 30 else Turn(calls=[("page", {"number": number})])

    server = stand_in(STAND_INS["anthropic"], reader)
    server.window = window or server.window
    budget = Budget(cycles=40, tool_calls=40, tokens=10**6)
    outcome = Agent([page], model=server.name, budget=budget, db=db).run("Read the book.")
    fresh, read, written = (
        sum(usage[f"{kind}input_tokens"] for usage in server.usages)
        for kind in ("", "cache_read_", "cache_creation_")
    )
    print(f"cache reads: {read / (fresh + read + written):.1%}, refusals: {len(server.refusals)}")
    assert (outcome.answer, outcome.usage.input_tokens) == ("Read.", fresh + read + written)
    assert read >= 0.8 * outcome.usage.input_tokens
    listed = genai_prices.Usage(
        input_tokens=outcome.usage.input_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=outcome.usage.output_tokens,
    )
    price = genai_prices.calc_price(listed, "claude-opus-5-5").total_price
    assert outcome.usage.cost_usd == pytest.approx(float(price))
