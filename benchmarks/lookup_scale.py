"""Time indexing and lookups on many short, generated documents, and a sum over a long table."""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from loopcap.agents import Retriever
from loopcap.agents.docs.tables.tool import query_tools
from loopcap.agents.docs.tools import lookup_tool

GOODS = ["pumps", "valves", "cables", "bearings", "filters", "sensors", "hinges", "lamps"]
QUERIES = 100


def write_documents(folder: Path, number: int) -> list[tuple[str, str, str]]:
    """Return a question, its file and its answer for each. Common words are in every file."""
    chance = random.Random(1)
    cases = []
    for n in range(number):
        town = "".join(chance.choice("bdfgklmnprtv") + chance.choice("aeiou") for _ in range(5))
        goods, stock = chance.choice(GOODS), chance.randrange(10, 999)
        name = f"{n // 100}/depot-{n}.md"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"The depot in {town.title()} stores {stock} {goods}.\n")
        cases.append((f"How many {goods} does the {town.title()} depot store?", name, str(stock)))
    return chance.sample(cases, min(QUERIES, number))


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"| {name} | {time.perf_counter() - wall:.2f} s | {time.process_time() - cpu:.2f} s | |")


def time_lookups(name: str, cases: list[tuple[str, str, str]], ask: Callable[..., Any]) -> None:
    times, right, cpu = [], 0, time.process_time()
    for question, file, answer in cases:
        began = time.perf_counter()
        result = ask(question)
        times.append((time.perf_counter() - began) * 1000)
        first = result["passages"][0]
        right += first["file"] == file and answer in first["text"]
    spent = (time.process_time() - cpu) * 1000 / len(cases)
    middle, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(
        f"| {name} | {middle:.0f} ms, p95 {slow:.0f} | {spent:.0f} ms | {right} of {len(cases)} |"
    )


def indexing_seconds(folder: Path, number: int) -> float:
    write_documents(folder, number)
    began = time.process_time()
    Retriever(folder)
    return time.process_time() - began


def time_growth(scratch: Path, number: int) -> None:
    """Compare folders whose sizes differ tenfold, by the least CPU time of three tries."""
    small, large = (
        min(indexing_seconds(scratch / f"{size}-{n}", size) for n in range(3))
        for size in (number // 10, number)
    )
    print(f"| indexing ten times as many | | {large / small:.1f} times as much | |")


def time_sum(path: Path, rows: int) -> None:
    """Sum a column of a generated table, and check it against whole cents."""
    chance, expected = random.Random(1), 0
    with path.open("w") as file:
        file.write("order,goods,amount\n")
        for order in range(rows):
            cents = chance.randrange(10**8)
            expected += cents
            file.write(f"{order},{chance.choice(GOODS)},{cents // 100}.{cents % 100:02}\n")
    with timed(f"reading a table of {rows:,} rows"):
        (query,) = query_tools(Retriever(path))
    with timed("summing a column of it"):
        total = query(table=path.name, operation="sum", column="amount")["value"]
    if Decimal(total) * 100 != expected:
        raise SystemExit(f"The sum is {total}, but should be {expected} cents.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    number = options.documents
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LOOPCAP_CACHE"] = scratch
        folder = Path(scratch) / "documents"
        cases = write_documents(folder, number)
        print(f"| {number:,} documents | Wall | CPU | Right file first |\n|---|---|---|---|")
        with timed("reading and indexing"):
            retriever = Retriever(folder)
        with timed("embedding, in the background"):
            time_lookups("a lookup during that", cases, lookup_tool(retriever))
            retriever.embed()
        with timed("opening the index again"):
            lookup = lookup_tool(Retriever(folder))
        with timed("the first lookup, which loads the vectors"):
            lookup("depot")
        time_lookups("a lookup", cases, lookup)
        time_lookups("a lookup of a number", cases, lambda query: lookup(query, "number"))
        time_growth(Path(scratch), number)
        time_sum(Path(scratch) / "orders.csv", options.rows)


if __name__ == "__main__":
    main()
