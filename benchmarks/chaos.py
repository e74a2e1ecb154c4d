"""Three workers keep the promises while they, Postgres and Temporal are knocked over.

    python -m benchmarks.chaos [--threads 1000] [--rounds 2]

Needs Debian's PostgreSQL and the `temporal` command. Exits with 1 if a promise is broken.
"""

import argparse
import asyncio
import logging
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import sqlalchemy as sa

from benchmarks.cluster import Cluster, until
from loopcap.errors import StoreError, UsageError
from loopcap.store.schema import calls, runs, threads
from tests.services import Postgres, Temporal

TAKEOVER_SECONDS = 15
DOWN_SECONDS = 3
_HELD = sa.select(threads.c.id, threads.c.fence, threads.c.holder).join(runs)
_HELD = _HELD.where(runs.c.status == "running", threads.c.holder.is_not(None))
_CALLS = sa.select(runs.c.thread_id, *calls.c["id", "tool", "state"]).join(calls)


class Chaos:
    def __init__(self, cluster, postgres, temporal):
        self.cluster, self.postgres, self.temporal = cluster, postgres, temporal
        self.random = random.Random(0)
        self.accepted = {}  # message: run id
        self.approved = set()  # "refund ORDER"
        self.takeovers = []  # (fault, runs, seconds until the last had a new holder)
        self.in_doubt = Counter()
        self.faults = [self.kill, self.freeze, self.restart_postgres, self.restart_temporal]

    async def run(self, thread_count, rounds):
        await asyncio.gather(*(self.cluster.add_worker() for _ in range(3)))
        faults = self.faults * rounds
        async with asyncio.TaskGroup() as everyone:
            approver = everyone.create_task(self.keep_approving())
            for number, fault in enumerate(faults):
                for order in range(number, thread_count, len(faults)):
                    everyone.create_task(self.customer(order))
                await asyncio.sleep(2)
                await fault()
            await until(lambda: len(self.accepted) == thread_count + (thread_count + 3) // 4)
            # Nobody can say whether an action happened while its worker is frozen inside it.
            await until(self.is_at_rest, 240)
            await self.settle_doubts()
            await until(lambda: not self.cluster.rows(runs.select().where(runs.c.is_open)), 120)
            approver.cancel()

    async def customer(self, order):
        """Ask for a refund. One in four writes again, at any stage of the first run."""
        await asyncio.sleep(self.random.uniform(0, 4))
        await self.send(f"order-{order}", "restock refund")
        if order % 4 == 0:
            await asyncio.sleep(self.random.uniform(0, 6))
            await self.send(f"order-{order}", "notify")

    async def send(self, order_id, tools):
        text = f"{order_id} {tools}"
        while text not in self.accepted:
            with suppress(StoreError):
                self.accepted[text] = await self.cluster.send(order_id, text)

    async def keep_approving(self):
        asked = _CALLS.where(runs.c.status == "waiting", calls.c.state == "approval")
        while True:
            await asyncio.sleep(0.5)
            with suppress(StoreError):
                for call in await asyncio.to_thread(self.cluster.rows, asked):
                    self.approved.add(f"{call.tool} {call.thread_id}")
                    with suppress(UsageError):  # A second message has superseded it.
                        await self.cluster.decide(call.thread_id, approve=[call.id])

    def is_at_rest(self):
        """Whether every run has ended, unless its thread waits on an action in doubt."""
        in_doubt = _CALLS.where(runs.c.status == "waiting", calls.c.state == "unknown")
        stuck = in_doubt.with_only_columns(runs.c.thread_id).correlate(None)
        return not self.cluster.rows(
            sa.select(runs.c.id).where(runs.c.is_open, runs.c.thread_id.not_in(stuck)).limit(1)
        )

    async def settle_doubts(self):
        """Do as a person would: look in the shop's own ledger."""
        happened = self.cluster.actions()
        for call in self.cluster.rows(_CALLS.where(calls.c.state == "unknown")):
            verdict = "done" if happened[f"{call.tool} {call.thread_id}"] else "retry"
            self.in_doubt[verdict] += 1
            await self.cluster.decide(call.thread_id, **{verdict: [call.id]})

    async def kill(self):
        await asyncio.gather(self.strike("killed", signal.SIGKILL), self.cluster.add_worker())

    async def freeze(self):
        victim = await self.strike("frozen", signal.SIGSTOP)
        victim.send_signal(signal.SIGCONT)

    async def strike(self, name, how):
        """Hit the busiest worker, and wait until others have taken all of its runs."""
        alive = {str(worker.pid): worker for worker in self.cluster.workers if not worker.poll()}

        def held():
            return [(row.holder.split()[-1], *row[:2]) for row in self.cluster.rows(_HELD)]

        busy = await until(lambda: Counter(pid for pid, *_ in held() if pid in alive))
        victim = busy.most_common(1)[0][0]
        alive[victim].send_signal(how)
        struck = time.monotonic()
        lost = {row for row in await asyncio.to_thread(held) if row[0] == victim}
        await until(lambda: lost.isdisjoint(held()))
        self.takeovers.append((name, len(lost), time.monotonic() - struck))
        return alive[victim]

    async def restart_postgres(self):
        await asyncio.to_thread(self.postgres.restart, DOWN_SECONDS)

    async def restart_temporal(self):
        await asyncio.to_thread(self.temporal.restart, DOWN_SECONDS)

    def broken_promises(self):
        """For each promise, the cases that break it."""
        stored = self.cluster.rows(sa.select(runs))
        ledger = self.cluster.rows(_CALLS)
        actions = self.cluster.actions()
        done = {f"{call.tool} {call.thread_id}" for call in ledger if call.state == "done"}
        wrote_again = {run.thread_id for run in stored if run.number > 1}

        def ended_well(run):
            if run.ending.get("reason") == "superseded":
                return run.number == 1 and run.thread_id in wrote_again
            asked = {f"{tool} {run.thread_id}" for tool in run.input.split()[1:]}
            return run.answer == f"Done: {run.input}" and asked <= done

        return {
            "messages lost or doubled": {(r.input, r.id) for r in stored} ^ self.accepted.items(),
            "runs that ended badly": [(r.input, r.answer) for r in stored if not ended_well(r)],
            "actions repeated": [action for action, times in actions.items() if times > 1],
            "actions that the store and the shop disagree on": done ^ actions.keys(),
            "refunds without approval": {a for a in actions if "refund" in a} - self.approved,
            "calls without a result": [c for c in ledger if c.state not in ("done", "closed")],
            f"takeovers slower than {TAKEOVER_SECONDS} s": [
                takeover for takeover in self.takeovers if takeover[-1] > TAKEOVER_SECONDS
            ],
            "workers that exited": [
                worker.log.read_text()[-2000:]
                for worker in self.cluster.workers
                if worker.poll() not in (None, -signal.SIGKILL)
            ],
            "tracebacks in workers' logs": [
                entry[-3000:]
                for worker in self.cluster.workers
                for entry in re.split(r"\n(?=\d{4}-)", worker.log.read_text())
                if "Traceback" in entry
            ],
        }


async def run_chaos(postgres, temporal, folder, thread_count, rounds):
    """Print a report, and return the promises that were broken."""
    started, url = time.monotonic(), postgres.create_database()
    pace = {"model_seconds": 0.5, "action_seconds": 0.5}
    async with Cluster(url, temporal.address, folder, **pace) as cluster:
        chaos = Chaos(cluster, postgres, temporal)
        await chaos.run(thread_count, rounds)
        broken = chaos.broken_promises()
        print(f"{thread_count} threads in {time.monotonic() - started:.0f} s")
        print(f"{len(chaos.accepted)} messages: {dict(cluster.statuses())}")
        print(f"{cluster.actions().total()} actions; a person settled {dict(chaos.in_doubt)}")
    for fault, count, seconds in chaos.takeovers:
        print(f"a {fault} worker's {count} runs were all taken over after {seconds:.1f} s")
    for promise, cases in broken.items():
        print(f"{promise}: {len(cases)}", *list(cases)[:3])
    return {promise: cases for promise, cases in broken.items() if cases}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2, help="of the four faults")
    args = parser.parse_args()
    logging.getLogger("loopcap").setLevel(logging.ERROR)
    with (
        Postgres(fsync=True) as postgres,
        Temporal() as temporal,
        tempfile.TemporaryDirectory() as folder,
    ):
        broken = asyncio.run(run_chaos(postgres, temporal, folder, args.threads, args.rounds))
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
