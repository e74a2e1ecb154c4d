"""The ready agents are built from what a user's agent can use."""

import re
from pathlib import Path

from loopcap import agents

DOOR = {"loopcap", "loopcap.errors", "loopcap.flow", "loopcap.models.embeddings", "loopcap.text"}


def test_the_ready_agents_import_five_modules_besides_files_and_store():
    sources = (path.read_text("utf-8") for path in Path(agents.__file__).parent.rglob("*.py"))
    imported = set(re.findall(r"(?m)^ *(?:from|import) (loopcap[\w.]*)", "\n".join(sources)))
    assert {m for m in imported if not re.match(r"loopcap\.(agents|files|store)\b", m)} == DOOR
