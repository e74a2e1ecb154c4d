import os

import pytest

from loopcap.models.local import EmbeddedModel, engine, states
from tests.embedded.conftest import REFUND, WEATHER

FIXED = "You answer questions about the ferry timetable, and nothing else. " * 4


@pytest.fixture
def ask(tiny_weights, tmp_path, monkeypatch):
    """Ask as a new command would, with an empty memory, and return the tokens that it read."""
    monkeypatch.setenv("LOOPCAP_CACHE", str(tmp_path))
    monkeypatch.setenv("LOOPCAP_CONTEXT", "512")
    monkeypatch.setenv("LOOPCAP_THREADS", "1")

    def ask(system, question="When?", **options):
        monkeypatch.setattr(engine, "_engines", {})
        messages = [("system", system), ("user", question)]
        usage = (
            EmbeddedModel(str(tiny_weights))
            .invoke(messages, max_tokens=1, **options)
            .usage_metadata
        )
        engine.open_engine(tiny_weights).server.close()
        return usage["input_tokens"] - usage["input_token_details"]["cache_read"]

    return ask


def test_a_prefix_is_read_once_unless_its_file_is_damaged(ask, tmp_path):
    assert ask(FIXED) > 50
    assert ask(FIXED, "Where?") < 10
    [file] = (tmp_path / "prompts").iterdir()
    data = bytearray(file.read_bytes())
    data[-100] ^= 0xFF
    file.write_bytes(data)
    assert ask(FIXED) > 50


def test_a_long_first_reading_is_announced(ask, capsys, monkeypatch):
    monkeypatch.setattr(engine, "_SLOW_TO_READ", 100)
    for is_first in (True, False):
        ask(FIXED)
        assert ("for the first time" in capsys.readouterr().err) is is_first


@pytest.mark.slow
def test_new_tools_do_not_read_the_rules_again(ask):
    assert ask("", tools=[REFUND], tool_choice="required") > 200
    assert ask("", tools=[WEATHER], tool_choice="required") < 120


def test_the_folder_is_bounded(ask, tmp_path, monkeypatch):
    monkeypatch.setattr(states, "MAX_BYTES", 3_000_000)
    (tmp_path / "prompts").mkdir()
    old = [tmp_path / "prompts" / name for name in ("old.0.state", "killed.partial")]
    for path in old:
        path.write_bytes(bytes(2_900_000))
        os.utime(path, (0, 0))
    ask(FIXED)
    [kept] = (tmp_path / "prompts").iterdir()
    assert kept not in old


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_only_slower(ask, tmp_path):
    (tmp_path / "prompts").write_text("in the way")
    assert ask(FIXED) > 50
