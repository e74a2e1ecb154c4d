"""The commands themselves, as separate processes."""

import asyncio
import json
import re
import signal

import httpx2
import pytest

from benchmarks.chaos import run_chaos
from benchmarks.cluster import AGENT, Cluster, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
TOKEN = "a-token-for-these-tests"


@pytest.fixture
async def cluster(postgres_url, temporal, tmp_path):
    pace = {"model_seconds": 0.2, "action_seconds": 1}
    async with Cluster(postgres_url, temporal.address, tmp_path, **pace) as cluster:
        cluster.env["LOOPCAP_TOKEN"] = TOKEN
        yield cluster


async def add_server(cluster, *arguments):
    server = cluster.spawn("serve", "--port", "0", *arguments)
    url = await until(lambda: re.search(r"Serving .* at (\S+)", server.log.read_text()))
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return server, httpx2.AsyncClient(base_url=f"{url[1]}/v1", headers=headers, timeout=30)


async def events(http, run_id):
    stream = (await http.get(f"/runs/{run_id}/events")).raise_for_status().text
    return [json.loads(data) for data in re.findall(r"^data: (.*)$", stream, re.MULTILINE)]


async def test_one_server_accepts_a_worker_runs_and_another_server_streams(cluster):
    (first, accepting), (_, streaming) = await asyncio.gather(
        add_server(cluster, AGENT), add_server(cluster, AGENT)
    )
    asked = {"agent": "agent", "message": "order-1 look_up refund", "thread_id": "t"}
    run_id = (await accepting.post("/runs", json=asked)).raise_for_status().json()["run_id"]
    first.kill()
    following = asyncio.create_task(events(streaming, run_id))
    await cluster.add_worker()
    waiting = (await following)[-1]["outcome"]
    assert (waiting["status"], cluster.actions()) == ("waiting", {})

    approval = {"approve": [waiting["pending"][0]["id"]]}
    (await streaming.post("/threads/t/decisions", json=approval)).raise_for_status()
    *steps, last = await events(streaming, run_id)
    assert last["outcome"]["answer"] == "Done: order-1 look_up refund"
    assert [step["tool"] for step in steps if step.get("ok")] == ["look_up", "refund"]
    assert cluster.actions() == {"refund order-1": 1}


async def test_the_ready_agents_run_on_a_worker(cluster):
    (_, http), _ = await asyncio.gather(
        add_server(cluster, "--sample"), cluster.add_worker("--sample")
    )
    asked = {"agent": "support", "message": "Let me talk to a person"}
    reply = await http.post("/runs?wait=20", json=asked | {"context": {"customer_id": "c1"}})
    assert reply.json()["status"] == "escalated"


async def test_sigterm_drains_a_worker_even_while_temporal_is_down(cluster, temporal):
    worker = await cluster.add_worker()
    await cluster.send("t", "order-1 restock notify")
    await until(cluster.actions)
    worker.send_signal(signal.SIGTERM)
    temporal.stop()
    try:
        assert await asyncio.to_thread(worker.wait, 20) == 0
    finally:
        temporal.start()
    assert "Traceback" not in worker.log.read_text()
    assert cluster.actions() == {"restock order-1": 1}
    await cluster.add_worker()
    await until(lambda: cluster.statuses() == {"answered": 1})
    assert cluster.actions() == {"restock order-1": 1, "notify order-1": 1}


async def test_the_promises_hold_through_chaos(postgres, temporal, tmp_path):
    assert await run_chaos(postgres, temporal, tmp_path, thread_count=100, rounds=1) == {}
