"""Runs a second for 1, 2 and 4 workers, and what a run costs each part.

    python -m benchmarks.workers [--latency 2 0] [--seconds 18] [--against REVISION]

A run is three model calls, one read and one action. The model is simulated: each call takes
`--latency` seconds on average. Enough runs are kept queued that no worker waits for one. Needs
Linux, Debian's PostgreSQL and the `temporal` command.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from benchmarks.cluster import AGENT, Cluster, until
from loopcap.store.schema import HAS_WORK, runs
from tests.services import Postgres, Temporal

TABLES = ("threads", "runs", "messages", "calls", "events", "request_keys")


def cpu_seconds(pid):
    """Of a process and all of its children, running or ended."""
    with suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))
    return 0


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def keep_queued(cluster, wanted):
    sent = 0
    while True:
        count = sa.select(sa.func.count()).select_from(runs).where(HAS_WORK)
        [(unfinished,)] = await asyncio.to_thread(cluster.rows, count)
        new = range(sent, sent := sent + max(wanted - unfinished, 0))
        await asyncio.gather(*(cluster.send(f"t{n}", f"order-{n} look_up restock") for n in new))
        await asyncio.sleep(0.2)


async def measure(postgres, temporal, folder, worker_count, latency, args):
    """One row of the table."""
    url = postgres.create_database()
    async with Cluster(url, temporal.address, folder, model_seconds=latency) as cluster:
        flags, slots = (AGENT, f"--concurrency={args.concurrency}"), args.concurrency * worker_count
        await asyncio.gather(*(cluster.add_worker(*flags) for _ in range(worker_count)))
        parts = [[worker.pid for worker in cluster.workers], [postgres.process.pid]]
        parts.append([temporal.process.pid])

        def sample():
            cpu = [sum(map(cpu_seconds, pids)) for pids in parts] + [time.process_time()]
            return time.monotonic(), cluster.statuses()["answered"], *cpu

        feeding = asyncio.create_task(keep_queued(cluster, 2 * slots))
        # Until the first batch has ended, more runs begin than end.
        await until(lambda: cluster.statuses()["answered"] >= slots, 300)
        before = sample()
        await asyncio.sleep(args.seconds)
        elapsed, finished, *cpu = (end - start for start, end in zip(before, sample(), strict=True))
        memory = megabytes(cluster.workers[0].pid)
        feeding.cancel()
        statuses = cluster.statuses()
        assert statuses.keys() <= {"answered", "running", "queued"}, statuses
        sizes = sa.select(sum(sa.func.pg_total_relation_size(name) for name in TABLES))
        stored = cluster.rows(sizes)[0][0] / statuses["answered"] / 1000
    costs = [f"{1000 * part / finished:.0f}" for part in cpu]
    return [
        latency,
        worker_count,
        f"{finished / elapsed:.1f}",
        *costs,
        f"{memory:.0f}",
        f"{stored:.1f}",
    ]


def measure_revision(revision, worker_count, latency, seconds):
    """The same row, from that revision's own copy of this benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        files = subprocess.check_output(["git", "archive", revision])
        subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)
        flags = [f"--workers={worker_count}", f"--latency={latency}", f"--seconds={seconds}"]
        command = [sys.executable, "-m", "benchmarks.workers", *flags]
        env = os.environ | {"PYTHONPATH": f"{folder}/src"}
        table = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return table.splitlines()[-1].split(" | ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, nargs="+", default=[2, 0])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--seconds", type=float, default=18)
    parser.add_argument("--concurrency", type=int, default=128, help="for this checkout's workers")
    parser.add_argument("--against", metavar="REVISION", help="also measure it, and compare")
    args = parser.parse_args()
    parts = (f"{part} CPU ms" for part in ("worker", "Postgres", "Temporal", "sender"))
    print("model s", "workers", "runs/s", *parts, "worker MB", "stored kB", sep=" | ")
    for latency in args.latency:
        for count in args.workers:
            with (
                Postgres(fsync=True) as postgres,
                Temporal() as temporal,
                tempfile.TemporaryDirectory() as folder,
            ):
                row = asyncio.run(measure(postgres, temporal, folder, count, latency, args))
            print(*row, sep=" | ", flush=True)
            if args.against:
                old = measure_revision(args.against, count, latency, args.seconds)
                speed, cpu = (float(row[column]) / float(old[column]) for column in (2, 3))
                ratios = f"{args.against}; now {speed:.2f} of its runs/s, {cpu:.2f} of its CPU"
                print(*old, ratios, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
