"""The tools of MCP servers, as tools like any other."""

import asyncio
import re
import uuid
import zlib
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from loopcap.errors import ToolError, UsageError
from loopcap.mcp.results import read_result
from loopcap.notes import READ_RESULT
from loopcap.text import brief
from loopcap.tools.results import ToolResult
from loopcap.tools.tool import Function, Tool, tool_context

if TYPE_CHECKING:
    import mcp_types as types

    from loopcap.mcp.config import Config, ServerConfig
    from loopcap.mcp.connection import Connection

_LONGEST_INSTRUCTIONS = 10_000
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
    return [
        tool
        for tool in by_name.values()
        if {"*", tool.name} & {*server.tools}
        and all(each.passes(server.name, tool.name) for each in server.filters)
    ]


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
    told = connection.instructions[:_LONGEST_INSTRUCTIONS]
    return Tool(
        name=name,
        description=listed.description or listed.title or name.replace("_", " "),
        args_schema={"type": "object", "properties": {}, **_checkable(listed.input_schema)},
        instructions=told and f"The MCP server {server.name} says of its tools:\n{told}",
        function=_caller(connection, listed.name),
        read_only=read_only,
        idempotent=bool(hints and hints.idempotent_hint),
        approval=approval,
        timeout=server.timeout,
    )


def _caller(connection: "Connection", name: str) -> Function:
    from loopcap.mcp.connection import McpCallError, submit

    async def call(**args: Any) -> ToolResult:
        context = tool_context.get(None)
        key = context.idempotency_key if context else uuid.uuid4().hex
        result = await asyncio.wrap_future(submit(connection.call(name, args, key)))
        read = read_result(result, connection.server.redact)
        if not result.is_error:
            return read
        if read.text == f"Error executing tool {name}":  # The official SDK's words for a crash.
            raise McpCallError(f"the tool crashed in the MCP server {connection.server.name}")
        raise ToolError(read.text or "The server gave no reason.")

    return call


def _checkable(schema: Any) -> Any:
    """Leave to the server the patterns that only its own dialect of regular expressions reads."""
    if isinstance(schema, list):
        return [_checkable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _checkable(value) for key, value in schema.items()}
    if isinstance(pattern := kept.get("pattern"), str) and not _compiles(pattern):
        del kept["pattern"]
        kept["description"] = f"{kept.get('description', '')} It must match {pattern}".strip()
    if not all(map(_compiles, kept.get("patternProperties") or ())):
        kept |= {"patternProperties": {}, "additionalProperties": True}
    return kept


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True
