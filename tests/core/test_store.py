import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import loopcap
from loopcap import tool
from loopcap.errors import StoreError
from loopcap.store import erasure, schema
from loopcap.store.database import Database
from loopcap.store.migrations import VERSION_TABLE
from loopcap.testing import call
from tests.core.shop import Shop


@pytest.fixture
def file(tmp_path):
    return tmp_path / "store.db"


def test_the_migrations_make_the_tables_that_the_code_declares(db):
    package = Path(loopcap.__file__).parent
    for tables in package.glob("agents/**/tables.py"):
        import_module(".".join(tables.relative_to(package.parent).with_suffix("").parts))

    def is_declared(name, *_):
        return not str(name).startswith("search_index")  # It differs between the databases.

    options = {"version_table": VERSION_TABLE, "include_name": is_declared}
    with Database.open(db).read() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_a_damaged_file_is_named_and_left_alone(file):
    file.write_text("my notes, " * 100)
    with pytest.raises(StoreError, match="Restore a backup"):
        Shop(file).agent().run("Go")
    assert file.read_text() == "my notes, " * 100


def test_a_newer_format_is_refused(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute(f"CREATE TABLE {VERSION_TABLE} AS SELECT '9999' AS version_num")
    with pytest.raises(StoreError, match="Upgrade loopcap"):
        Shop(file).agent().run("Go")


@pytest.mark.parametrize(
    ("breaks", "mends", "cure"),
    [
        ("query_only = ON", "query_only = OFF", "writable"),
        ("max_page_count = 1", "max_page_count = 1000000", "Free some space"),
    ],
    ids=["read-only", "full"],
)
def test_an_action_that_cannot_be_recorded_is_not_run(file, breaks, mends, cure):
    shop, pragma = Shop(file), [mends]
    engine = Database.open(file).engine
    sa.event.listen(engine, "checkout", lambda raw, *_: raw.execute(f"PRAGMA {pragma[0]}"))
    refund = call("refund", order_id="1" * 20_000)

    def break_the_disk(_):
        pragma[0] = breaks
        return refund

    agent = shop.agent(break_the_disk, refund, "Done")
    with pytest.raises(StoreError, match=cure):
        agent.run("Go", thread_id="t")
    assert shop.refunds == []
    pragma[0] = mends
    with Database.open(file).write() as connection:  # As ten seconds would.
        connection.execute(schema.threads.update().values(lease_until=0))
    assert (agent.resume("t").answer, len(shop.refunds)) == ("Done", 1)


def test_a_long_thread_is_small(file):
    @tool(read_only=True)
    def page(n: int) -> str:
        return f"{n:>1000}"

    replies = [call("page", n=n) for n in range(300)]
    budget = {"cycles": 301, "tool_calls": 300, "tokens": 10**9}
    assert (
        Shop(file).agent(*replies, "Done", tools=[page], budget=budget).run("Go").answer == "Done"
    )
    Database.open(file).engine.dispose()
    assert 300_000 < sum(part.stat().st_size for part in file.parent.glob("store.db*")) < 1_500_000


def test_prune_deletes_whole_threads_and_spares_open_ones(shop, db):
    refund = call("refund", order_id="1")
    tools = [tool(shop.refund, approval=True), shop.get_order]
    shop.agent(call("get_order", order_id="1"), "Done", tools=tools).run("Go", thread_id="over")
    shop.agent(refund, tools=tools).run("Go", thread_id="waiting")
    shop.agent(refund, budget={"cycles": 1}, escalate=lambda _: None).run("Go", thread_id="ticket")
    store = Database.open(db)
    assert (erasure.prune(store, 3600), erasure.prune(store, -1)) == (0, 1)
    assert {row.thread_id for row in shop.agent().threads()} == {"waiting", "ticket"}
    with store.read() as connection:
        assert connection.scalars(sa.select(schema.calls.c.tool)).all() == ["refund", "refund"]


WORKER = """
import sys
from loopcap.testing import call
from tests.core.shop import Shop
shop = Shop(sys.argv[1])
agent = shop.agent(*[call("refund", order_id="1"), "Done"] * 50)
answers = [agent.run("Go", thread_id=f"{sys.argv[2]}-{n % 5}").answer for n in range(50)]
print(answers.count("Done"), len(shop.refunds))
"""


@pytest.mark.slow
def test_eight_processes_share_one_new_database(db):
    root = Path(__file__).parents[2]
    commands = ([sys.executable, "-c", WORKER, db, str(n)] for n in range(8))
    workers = [subprocess.Popen(c, cwd=root, stdout=subprocess.PIPE, text=True) for c in commands]
    assert [worker.communicate()[0] for worker in workers] == ["50 50\n"] * 8
