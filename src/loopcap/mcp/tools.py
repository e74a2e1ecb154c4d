"""The tools of MCP servers, as tools like any other."""

import asyncio
import json
import re
import zlib
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from loopcap.errors import ToolError, UsageError
from loopcap.notes import READ_RESULT
from loopcap.text import brief
from loopcap.tools.tool import Function, Tool, tool_context

if TYPE_CHECKING:
    import mcp_types as types

    from loopcap.mcp.config import Config, ServerConfig
    from loopcap.mcp.connection import Connection

KEY_FIELD = "loopcap/idempotency-key"
_LONGEST_NAME = 64


def mcp_tools(config: "Config") -> list[Tool]:
    """Start the servers of an `mcpServers` file or dict, and return their tools.

    The tools work in sync and async code. A server stops when its tools are no longer
    referenced, or when the program ends.
    """
    return load_tools(config, ())


def load_tools(config: "Config", taken: Collection[str]) -> list[Tool]:
    """A name that is `taken`, or that two servers use, gets its server's name in front."""
    from loopcap.mcp.config import read_servers

    servers = read_servers(config)
    from loopcap.mcp.connection import Connection, submit

    connections = [Connection(server) for server in servers]
    listings = [submit(connection.tools()) for connection in connections]
    try:
        offered = [
            (connection, listed)
            for connection, listing in zip(connections, listings, strict=True)
            for listed in _chosen(connection.server, listing.result())
        ]
    except BaseException as error:
        for connection in connections:
            submit(connection.close())
        if isinstance(error, ToolError):
            raise UsageError(f"{error} Check its entry in the MCP configuration.") from None
        raise
    uses = Counter([*taken, READ_RESULT, *(_plain(listed.name) for _, listed in offered)])
    tools: dict[str, Tool] = {}
    for connection, listed in offered:
        full = f"{connection.server.name}_{listed.name}"
        name = _plain(listed.name if uses[_plain(listed.name)] == 1 else full)
        name = _marked(name, full) if name in tools or name in taken else name
        tools[name] = _tool(connection, listed, name)
    return list(tools.values())


def _chosen(server: "ServerConfig", listed: "list[types.Tool]") -> "list[types.Tool]":
    by_name = {tool.name: tool for tool in listed}
    guarded = [] if isinstance(server.approval, bool) else server.approval
    if missing := {*server.tools, *guarded} - {"*", *by_name}:
        raise UsageError(
            f"The MCP server {server.name} has no tool {', '.join(sorted(missing))}. "
            f"Name some of: {brief(', '.join(by_name), 1000)}."
        )
    return [tool for tool in by_name.values() if {"*", tool.name} & {*server.tools}]


def _plain(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if 0 < len(plain) <= _LONGEST_NAME else _marked(plain, name)


def _marked(name: str, original: str) -> str:
    return f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(ascii(original).encode()):08x}"


def _tool(connection: "Connection", listed: "types.Tool", name: str) -> Tool:
    server = connection.server
    hints = listed.annotations if server.trust else None
    read_only = bool(hints and hints.read_only_hint)
    if isinstance(server.approval, bool):
        approval = server.approval and not read_only
    else:
        approval = bool({"*", listed.name} & {*server.approval})
    return Tool(
        name=name,
        description=listed.description or listed.title or name.replace("_", " "),
        args_schema={"type": "object", "properties": {}, **listed.input_schema},
        function=_caller(connection, listed.name),
        read_only=read_only,
        idempotent=bool(hints and hints.idempotent_hint),
        approval=approval,
        timeout=server.timeout,
    )


def _caller(connection: "Connection", name: str) -> Function:
    from loopcap.mcp.connection import McpCallError, submit

    async def call(**args: Any) -> str:
        context = tool_context.get(None)
        meta = {KEY_FIELD: context.idempotency_key} if context else None
        result = await asyncio.wrap_future(submit(connection.call(name, args, meta)))
        text = connection.server.redact(_text_of(result))
        if not result.is_error:
            return text
        if text == f"Error executing tool {name}":  # The official SDK's words for a crash.
            raise McpCallError(f"the tool crashed in the MCP server {connection.server.name}")
        raise ToolError(text or "The server gave no reason.")

    return call


def _text_of(result: "types.CallToolResult") -> str:
    parts = [_block_text(block) for block in result.content]
    has_text = any(block.type == "text" and block.text for block in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


def _block_text(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri})"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[The binary {block.resource.uri} is left out.]")
    return f"[The {block.mime_type} {block.type} is left out.]"
