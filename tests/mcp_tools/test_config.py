import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopcap.errors import UsageError
from loopcap.mcp.config import MAX_BYTES, read_servers

EDITED = """{
  // The shop. Its "url" is below.
  "servers": {
    "shop": {"type": "stdio", "command": "shop", "args": ["${workspaceFolder}/a//b", 8080, ",]",],
             /* from .env */ "env": {"DEBUG": true, "TOKEN": "${env:SHOP}", "AT": "${NONE:-eu}"},
             "autoApprove": [], "alwaysAllow": [], "description": null},
    "old": {"url": "${NONE}", "disabled": true},
  },
}"""


def one(**entry):
    return read_servers({"mcpServers": {"shop": entry}})[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file_reads_like_a_clean_one(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SHOP", "open-sesame")
    (tmp_path / ".vscode").mkdir()
    (path := tmp_path / ".vscode" / "mcp.json").write_text(EDITED, encoding, newline="\r\n")
    (server,) = read_servers(path)
    assert (server.args, server.cwd) == ([f"{tmp_path}/a//b", "8080", ",]"], str(tmp_path))
    assert server.environment == {"DEBUG": "true", "TOKEN": "open-sesame", "AT": "eu"}


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({}, 'either a "command" or a "url"'),
        ({"url": "ftp://127.0.0.1"}, "must start with http"),
        ({"url": "http://[::1/mcp"}, "IPv6"),
        ({"command": "shop", "aproval": True}, 'Did you mean "approval"'),
        ({"command": "shop", "approve": True}, 'Did you mean "approval"'),
        ({"command": "shop", "requireApproval": True}, 'Did you mean "approval"'),
        ({"command": "shop", "timeout": 0}, '"timeout" is wrong'),
        ({"command": "shop", "env": ["open-sesame"]}, '"env" is wrong'),
        ({"command": "${input:shop-key}"}, "input:shop-key is not set"),
    ],
)
def test_a_wrong_entry_is_named(entry, said):
    with pytest.raises(UsageError, match=f"server shop: .*{said}") as raised:
        one(**entry)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "shop", "env": {"GITHUB_PAT": "open-sesame", "AUTHOR": "europe"}},
        {"command": "shop", "env": {"DATABASE": "postgresql://me:open-sesame@127.0.0.1/shop"}},
        {"command": "shop", "args": ["--api-key", "open-sesame", "europe"]},
        {"command": "shop", "args": ["--token=open-sesame", "europe"]},
        {"command": "shop", "args": ["--header", "Authorization: Bearer open-sesame"]},
        {"url": "http://127.0.0.1/mcp?region=europe&key=open-sesame"},
        {"url": "http://127.0.0.1/${SHOP_SECRET}/mcp"},
        {"url": "http://127.0.0.1/mcp", "headers": {"X-Auth": "open-sesame", "X-At": "europe"}},
    ],
)
def test_secrets_are_blanked_and_other_values_are_not(entry, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "open-sesame")
    assert one(**entry).redact("open-sesame in europe") == "[key] in europe"


@pytest.mark.parametrize("piece", ['"', '\\"', "/*", ", ", "[", " ", "${a"])
def test_a_file_of_one_repeated_piece_is_refused_quickly(tmp_path, piece):
    (path := tmp_path / "mcp.json").write_text(piece * (MAX_BYTES // 4))
    started = time.process_time()
    with pytest.raises(UsageError):
        read_servers(path)
    assert time.process_time() - started < 5


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('"\\/*,]} a:${'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
)
keys = st.sampled_from(["command", "args", "env", "cwd", "url", "headers", "approval", "tools"])


@given(st.dictionaries(keys, values), st.lists(st.text('"\\/*,]} a')))
def test_any_entry_is_read_or_refused_and_strings_stay_whole(tmp_path_factory, entry, args):
    path = tmp_path_factory.getbasetemp() / "any.json"
    with suppress(UsageError):
        one(**entry)
    path.write_text(json.dumps({"mcpServers": {"shop": {"command": "shop", "args": args}}}))
    assert read_servers(path)[0].args == args
