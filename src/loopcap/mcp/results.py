"""Turning an MCP tool's result into text and files."""

import json
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from loopcap.tools.results import ToolResult, file_block

if TYPE_CHECKING:
    import mcp_types as types


def read_result(result: "types.CallToolResult", redact: Callable[[str], str]) -> ToolResult:
    parts, files = [], []
    for block in result.content:
        if file := _file_in(block):
            files.append(file)
        else:
            parts.append(_text_of(block))
    if (structured := result.structured_content) is not None and not _is_told(structured, parts):
        written = json.dumps(structured, ensure_ascii=False)
        if not any(file["base64"] in written for file in files):
            parts.append(written)
    text = "\n".join(filter(None, parts)) or "See the attached file." * bool(files)
    return ToolResult(redact(text), files=files)


def _is_told(structured: Any, parts: list[str]) -> bool:
    """Return whether the text already holds the data, which servers may wrap in one key."""
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    values = [structured, *(structured.values() if is_wrapped else ())]
    parsed = [_parsed(part) for part in parts]
    return bool(parts) and any(value in (*parts, *parsed, parts, parsed) for value in values)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _file_in(block: "types.ContentBlock") -> dict[str, Any] | None:
    data = getattr(block, "data", None) or getattr(getattr(block, "resource", None), "blob", None)
    with suppress(ValueError):
        return file_block(b64decode(data)) if data else None
    return None


def _text_of(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri})"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[The binary {block.resource.uri} is left out.]")
    return f"[The {block.mime_type} {block.type} is left out.]"
