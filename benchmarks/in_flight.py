"""Memory and latency with many runs in flight on one server: `python -m benchmarks.in_flight`.

A run is two model calls with an action between them, on SQLite. The model is a fake server that
takes `--latency` seconds for a call. The runs arrive evenly, all before the first has ended, and
each client holds its request open for the answer. Needs Linux.
"""

import argparse
import asyncio
import json
import re
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.peers import environment
from benchmarks.workers import cpu_seconds, megabytes
from loopcap.cli.hosting import allow_many_connections

AGENT = '''
from loopcap import Agent, Budget

def restock(order_id: str) -> str:
    """Put the goods back on the shelf."""
    return "ok"

agent = Agent([restock], budget=Budget(seconds=600))
'''
CALL = {"id": "c", "function": {"name": "restock", "arguments": '{"order_id": "7"}'}}
TOKEN = secrets.token_hex(16)


async def receive(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


def send(writer, head, document):
    body = json.dumps(document)
    sized = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n{sized}\r\n\r\n{body}".encode())


async def slow_model(pause, reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while last := json.loads(await receive(reader))["messages"][-1]:
            await asyncio.sleep(pause[0])
            said = {"content": "Done."} if last["role"] == "tool" else {"tool_calls": [CALL]}
            send(writer, "HTTP/1.1 200 OK", {"choices": [{"message": said}]})
    writer.close()


async def one_run(port, delay):
    """Return when the request began and when it was answered."""
    await asyncio.sleep(delay)
    began = time.monotonic()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /v1/runs?wait=600 HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}"
    send(writer, head, {"message": "Restock order 7.", "agent": "agent"})
    run = json.loads(await receive(reader))
    writer.close()
    assert (run.get("answer"), len(run.get("evidence", ()))) == ("Done.", 1), run
    return began, time.monotonic()


async def measure(pid, port, count, latency):
    cpu, idle, sizes = cpu_seconds(pid), megabytes(pid), []
    gap = 1.8 * latency / count
    work = asyncio.gather(*(one_run(port, number * gap) for number in range(count)))
    while not work.done():
        sizes.append(megabytes(pid))
        await asyncio.wait([work], timeout=0.5)
    spans = work.result()
    most = max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans)
    taken = statistics.quantiles([ended - began for began, ended in spans], n=100)
    waits = [f"{taken[n]:.2f} s ({taken[n] / (2 * latency):.3f})" for n in (49, 98)]
    each = 1000 * (cpu_seconds(pid) - cpu) / count
    return [f"{most:,}", f"{idle:.0f} MB", f"{max(sizes):.0f} MB", *waits, f"{each:.0f} ms"]


async def main(count, latency, folder):
    pause = [0.0]
    model = await asyncio.start_server(partial(slow_model, pause), "127.0.0.1", 0, backlog=count)
    url = f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"
    (folder / "agent.py").write_text(AGENT)
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "loopcap", "serve", "agent.py:agent", "--db", "runs.db"),
        *("--port", "0", "--max-runs", str(count), "--model", "openai:slow", "--base-url", url),
        cwd=folder,
        env=environment() | {"LOOPCAP_TOKEN": TOKEN},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        port = int((await server.stdout.readline()).rpartition(b":")[2])
        await one_run(port, 0)  # Imports and first-use caches are start-up.
        pause[0] = latency
        row = await measure(server.pid, port, count, latency)
    finally:
        server.kill()
        await server.wait()
    waits = (f"{name} (and / the model's time)" for name in ("Median", "99th percentile"))
    print("Most in flight", "Idle", "Peak", *waits, "CPU for a run", sep=" | ")
    print(*row, sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--latency", type=float, default=30)
    args = parser.parse_args()
    allow_many_connections()
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(args.runs, args.latency, Path(name)))
