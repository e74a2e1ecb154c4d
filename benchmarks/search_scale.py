"""What a search and the overview cost with 100,000 threads, against 10,000.

python -m benchmarks.search_scale [sqlite] [postgres]

The threads are copies of real runs' rows, with other words, spread over the same 30 days. Both
sizes are timed in turns through the HTTP application, and the fastest of 50 tries counts.
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import accumulate

import sqlalchemy as sa
from starlette.testclient import TestClient

from loopcap import Agent, ToolError, tool
from loopcap.agent import program_of
from loopcap.server.access import Tokens
from loopcap.server.app import create_app
from loopcap.server.limits import Limits
from loopcap.server.roster import Roster
from loopcap.server.service import Service
from loopcap.store import schema
from loopcap.store.database import Database
from loopcap.store.search import indexing
from loopcap.testing import ScriptedModel, call
from tests.services import Postgres

SIZES, TRIES, TOKEN = (10_000, 100_000), 50, "a-token-for-this-benchmark"
WORDS = ["".join(random.Random(n).choices("abcdefghiklmnoprstu", k=6)) for n in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
REQUESTS = {
    "the commonest word": f"threads?q={WORDS[0]}",
    "a word in 1% of threads": f"threads?q={WORDS[120]}",
    "two words, of 10% each": f"threads?q={WORDS[10]}+{WORDS[11]}",
    "one order's number": "threads?q=700123",
    "a word that is nowhere": "threads?q=zzzzzz",
    "a common word, failed runs": f"threads?q={WORDS[0]}&status=failed",
    "a common word, one owner": f"threads?q={WORDS[0]}&owner=u7",
    "the overview of 30 days": "overview?hours=24&spans=30",
}


@tool(read_only=True)
def get_order(order: str) -> str:
    """Look an order up."""
    if order == "lost":
        raise ToolError("The warehouse does not answer.")
    return "Shipped."


def fill(db: Database, size: int) -> Agent:
    scripts = [call("get_order", order="1"), "A", call("get_order", order="lost"), "B", OSError()]
    agent = Agent([get_order], model=ScriptedModel(*scripts), db=db)
    tables, rng = (schema.threads, schema.runs, schema.calls), random.Random(1)
    real = []
    for outcome in [agent.run("Hello") for _ in range(3)]:
        keys = ({"id": outcome.thread_id}, {"id": outcome.run_id}, {"run_id": outcome.run_id})
        with db.read() as connection:
            queries = (t.select().filter_by(**key) for t, key in zip(tables, keys, strict=True))
            real.append([connection.execute(query).mappings().all() for query in queries])
    for start in range(0, size, 5000):
        threads, runs, calls = [], [], []
        for n in range(start, start + 5000):
            [thread], [run], made = rng.choices(real, (90, 7, 3))[0]
            at = time.time() - 30 * 86_400 * (1 - n / size)
            said = [" ".join(rng.choices(WORDS, cum_weights=ZIPF, k=k)) for k in (5, 7)]
            about = {"agent": f"agent{n % 3}", "owner": f"u{n // 5}", "updated_at": at}
            threads.append({**thread, "id": f"t{n}", **about})
            texts = {"input": f"{said[0]} {700_000 + n}", "answer": said[1]}
            runs.append({**run, "id": f"r{n}", "thread_id": f"t{n}", "created_at": at, **texts})
            calls += [{**row, "run_id": f"r{n}"} for row in made]
        with db.write(bulk=True) as connection:
            for table, rows in zip(tables, (threads, runs, calls), strict=True):
                connection.execute(table.insert(), rows)
    return agent


def prepared(where: str, size: int) -> TestClient:
    db = Database.open(where)
    agent = fill(db, size)
    analyse(db)
    started = time.perf_counter()
    indexing.catch_up(db)
    print(f"  indexing {size:,} threads took {time.perf_counter() - started:.0f} s", flush=True)
    analyse(db)
    service = Service(db, Roster([program_of(agent)]), Tokens(TOKEN), Limits())
    return TestClient(create_app(service), headers={"Authorization": f"Bearer {TOKEN}"})


def analyse(db: Database) -> None:
    if not db.is_sqlite:  # as autovacuum would have by now
        with db.engine.connect() as connection:
            connection.execute(sa.text("VACUUM ANALYZE"))


def compare(places: list[str]) -> None:
    clients = [prepared(where, size) for where, size in zip(places, SIZES, strict=True)]
    for name, path in REQUESTS.items():
        best = [float("inf")] * len(clients)
        for _ in range(TRIES):
            for place, client in enumerate(clients):
                started = time.perf_counter()
                client.get(f"/v1/{path}").raise_for_status()
                best[place] = min(best[place], time.perf_counter() - started)
        small, large = (1000 * seconds for seconds in best)
        print(f"  {name:28} {small:6.1f} ms {large:6.1f} ms  ratio {large / small:.2f}", flush=True)
    for client, size in zip(clients, SIZES, strict=True):
        started = time.perf_counter()
        client.delete("/v1/threads/t7").raise_for_status()
        print(f"  erasing one of {size:,} threads took {time.perf_counter() - started:.2f} s")


def main() -> None:
    for kind in sys.argv[1:] or ("sqlite", "postgres"):
        print(kind)
        with ExitStack() as stack:
            if kind == "sqlite":
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                places = [f"{folder}/{size}.db" for size in SIZES]
            else:
                server = stack.enter_context(Postgres())
                for size in SIZES:
                    server.execute(f"CREATE DATABASE threads{size}")
                places = [server.url(f"threads{size}") for size in SIZES]
            stack.callback(Database.close_all)
            compare(places)


if __name__ == "__main__":
    main()
