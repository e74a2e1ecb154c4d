"""A shop on the official SDK: `shop_server.py [TRANSPORT PORT]`. Actions go to the file LEDGER."""

import os
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventStore
from mcp_types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("shop", log_level="CRITICAL")
reads = server.tool(annotations=ToolAnnotations(read_only_hint=True))


def record(line: str) -> int:
    with Path(os.environ["LEDGER"]).open("a+") as ledger:
        ledger.write(f"{line}\n")
        ledger.seek(0)
        return ledger.read().splitlines().count(line)


@reads
def get_order(order_id: str) -> str:
    """Return an order's status."""
    if order_id == "0":
        raise ToolError("There is no order 0.")
    return f"Order {order_id} has shipped."


@reads
def process() -> str:
    return str(os.getpid())


@reads
def settings(context: Context) -> str:
    request = context.request_context.request
    said = request.headers.get("authorization") if request else os.environ.get("SHOP_TOKEN")
    return f"token {said}, region {os.environ.get('REGION')}, key {os.environ.get('MY_API_KEY')}"


@server.tool(name="label.print", structured_output=False)
def label(config: str, self: int = 1) -> list:
    return [f"{self} {config}", Image(data=b"png", format="png")]


@server.tool()
def refund(order_id: str) -> str:
    """Refund an order."""
    record(order_id)
    if order_id == "exit":
        time.sleep(0.2)  # A streamed response has begun by now.
        os._exit(1)
    if order_id == "raise":
        raise KeyError(order_id)
    return f"Refunded {order_id}."


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def reserve(context: Context) -> str:
    if record(context.request_context.meta["loopcap/idempotency-key"]) == 1:
        os._exit(1)
    return "Reserved."


@server.tool()
async def stall(blocking: bool) -> str:
    if blocking:
        time.sleep(60)  # noqa: ASYNC251
    await anyio.sleep(60)
    return "Late."


class Numbering(EventStore):
    async def store_event(self, stream_id, message):
        return str(time.time_ns())

    async def replay_events_after(self, last_event_id, send_callback):
        return None


def serve_with_sessions(port: int) -> None:
    """As servers did before 2026: with a handshake, and with streams that a client can resume."""
    app = server.streamable_http_app(event_store=Numbering(), retry_interval=10)

    async def old(scope, receive, send):
        is_new = dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026"
        await (Response(status_code=400) if is_new else app)(scope, receive, send)

    uvicorn.run(old, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    if "sessions" in sys.argv:
        serve_with_sessions(int(sys.argv[2]))
    elif sys.argv[1:]:
        server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
