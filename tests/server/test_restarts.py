"""Runs belong to the database, and not to the process that took their message."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopcap.blocking import blocking
from loopcap.runtime import runner
from loopcap.server import dispatch
from loopcap.store.database import Database
from tests.core.shop import submit
from tests.server import agents
from tests.server.harness import command, eventually, serving

AGENT = """
import time
from pathlib import Path
from loopcap import Agent

HERE = Path(__file__).parent

def ship(item: str) -> str:
    "Ship an item."
    with (HERE / "shipped").open("a") as log:
        print(item, file=log)
    while (HERE / "slow").exists():
        time.sleep(0.05)
    return "shipped"

shipper = Agent([ship])
"""


class Down:
    async def start(self): ...
    async def stop(self): ...

    async def dispatch(self, thread_id):
        raise ConnectionError("The queue is down.")


def test_events_arrive_when_another_host_does_the_run(db, clerk):
    program = clerk.program()
    with serving(db, [program], dispatcher=Down()) as api, ThreadPoolExecutor() as pool:
        run = api.say("hold", wait=0, agent="clerk", thread_id="t")
        assert run["status"] == "queued"
        pool.submit(
            blocking, runner.advance(runner.Host(Database.open(db), lambda _: program), "t")
        )
        seen = []
        for number, event in api.events(run):
            seen.append(number)
            if event["type"] == "tool_called":
                clerk.release.set()
        assert seen == [1, 2, 3, 4, 5, None]
        assert event["outcome"]["status"] == "answered"


def test_a_stop_lets_an_action_finish_and_the_next_server_goes_on(db, clerk):
    with serving(db, [clerk.program()]) as api:
        run = api.say("hold", wait=0, agent="clerk", thread_id="t")
        assert clerk.holding.wait(30)
        threading.Timer(1, clerk.release.set).start()
    with serving(db, [clerk.program()]) as api:
        ended = api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30")
        assert (ended["status"], ended["answer"]) == ("answered", "Result: released")


def test_a_stop_ends_streams_and_does_not_cancel_a_slow_run(db, clerk, monkeypatch):
    monkeypatch.setattr(dispatch, "GRACE_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool, serving(db, [clerk.program()]) as api:
        run = api.say("wait", wait=0, agent="clerk")
        stream = type(api)(api.url).events(run)
        next(stream)
        rest = pool.submit(list, stream)
    assert "run_ended" not in [event["type"] for _, event in rest.result()]
    clerk.release.set()
    with serving(db, [clerk.program()]) as api:
        assert api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30")["status"] == "answered"


def test_the_sweep_takes_only_its_own_runs_and_loads_nothing(db, clerk, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "SWEEP_SECONDS", 0.05)
    (tmp_path / "other.py").write_text(f"open({str(tmp_path / 'loaded')!r}, 'w')")
    namesake, ours = clerk.program(), clerk.program()
    namesake.source = f"{tmp_path / 'other.py'}:clerk"
    with serving(db, [ours, agents.support(db)]) as api:
        left = [
            submit(namesake, Database.open(db), "a", "hello"),
            submit(agents.support(db, sample=False), Database.open(db), "b", "hi", customer_id=1),
        ]
        taken = submit(ours, Database.open(db), "c", "hello")
        assert api.ok("GET", f"/v1/runs/{taken}?wait=30")["status"] == "answered"
        assert [api.ok("GET", f"/v1/runs/{run}")["status"] for run in left] == ["queued"] * 2
    assert not (tmp_path / "loaded").exists()


@pytest.mark.slow
def test_a_killed_server_never_acts_twice(db, tmp_path, provider):
    (tmp_path / "shop.py").write_text(AGENT)
    (tmp_path / "slow").touch()
    args = [f"{tmp_path / 'shop.py'}:shipper", "--db", db, "--model", "openai:steps-2"]
    args += ["--base-url", f"{provider.url}/v1"]
    with command(*args) as (_, api, printed):
        assert "Serving shipper, support, qa at http://127.0.0.1:" in printed
        assert api.token not in printed
        run = api.say("go", wait=0, agent="shipper", thread_id="t")
        eventually((tmp_path / "shipped").exists)
    (tmp_path / "slow").unlink()
    with command(*args, token="") as (child, api, _):
        [lost] = api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30")["pending"]
        ended = api.ok("POST", "/v1/threads/t/decisions?wait=30", {"done": [lost["id"]]})
        assert (lost["kind"], ended["status"]) == ("unknown", "answered")
        shipped = (tmp_path / "shipped").read_text().splitlines()
        assert len(shipped) == len(set(shipped)) == 2

        port = api.url.rpartition(":")[2]
        argv = [sys.executable, "-m", "loopcap", "serve", "--port", port]
        second = subprocess.run(argv, capture_output=True, text=True)
        assert (second.returncode, "another --port" in second.stderr) == (2, True)
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 0
