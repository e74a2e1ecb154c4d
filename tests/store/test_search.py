import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from loopcap import Agent, ToolError, tool
from loopcap.cli.app import app
from loopcap.store import erasure, schema
from loopcap.store.database import Database
from loopcap.store.listing import Scope
from loopcap.store.search import finding, indexing, tallies, terms
from loopcap.testing import ScriptedModel, call


@tool(read_only=True)
def look(order: str) -> str:
    """Look an order up."""
    raise ToolError("warehouse offline")


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "Paid."


def say(db, thread, text, *replies, owner=None):
    agent = Agent([look, pay], model=ScriptedModel(*(replies or ["Noted."])), db=db)
    return agent.run(text, thread_id=thread, owner=owner)


def found(db, words="", limit=50, after=None, owner=None, **facts):
    wanted, scope = finding.Wanted(words, **facts), Scope(owner)
    return list(finding.find(Database.open(db), wanted, scope, limit, after, as_owner=bool(owner)))


def counted(db):
    indexing.catch_up(Database.open(db))
    with Database.open(db).read() as connection:
        return {(metric, label): n for metric, _, label, n in tallies.totals(connection)}


def test_words_of_any_script_and_filters_find_threads(db):
    say(db, "lamp", "Where is my Lámpara, order 1001?", call("look", order="AB-77"), "Refunded.")
    say(db, "cjk", "請問我的訂單在哪裡 и где Жёлудь 10012")
    say(db, "broke", "hello", RuntimeError("down"))
    say(db, "broke", "hello again")
    hits = {"lampara": "lamp", "LAMP 1001": "lamp", "refund": "lamp", "ab-77": "lamp"}
    hits |= {"warehouse": "lamp", "訂單": "cjk", "желудь": "cjk", '"hello" *': "broke"}
    assert {words: found(db, words) for words in hits} == {w: [t] for w, t in hits.items()}
    assert found(db, "lampara hello") == found(db, "100") == found(db, "單訂") == []
    assert found(db, status="failed") == found(db, reason="model_error") == ["broke"]
    assert found(db, failed_tool="look") == found(db, "order", tool="look") == ["lamp"]
    now = datetime.now(UTC)
    assert found(db, since=now - timedelta(hours=1)) == ["broke", "cjk", "lamp"]
    assert found(db, "hello", until=now - timedelta(hours=1)) == []


def test_an_owner_finds_only_their_own_and_only_what_they_can_read(db):
    say(db, "a", "my lamp", call("look", order="secret"), "Sorry.", owner="ann")
    say(db, "b", "my lamp", owner="bob")
    assert (found(db, "lamp", owner="ann"), found(db, "warehouse")) == (["a"], ["a"])
    assert found(db, "warehouse", owner="ann") == found(db, "secret", owner="ann") == []
    assert found(db, "lamp", owner="ann", after="b") == []


def test_pages_hold_each_thread_once_even_if_runs_began_at_one_moment(db):
    for thread in "abcabdaa":
        say(db, thread, "lamp")
    assert found(db, "lamp") == [*"adbc"]
    for thread in "efg":
        say(db, thread, "lamp")
        with Database.open(db).write() as connection:
            connection.execute(
                schema.runs.update().filter_by(thread_id=thread).values(created_at=1000.0)
            )
        indexing.catch_up(Database.open(db))
    pages = found(db, "lamp", 1)
    while more := found(db, "lamp", 1, pages[-1]):
        pages += more
    assert pages == [*"adbcgfe"]


def test_a_run_is_counted_once_when_it_is_over_with_its_wait(db):
    (pending,) = say(db, "t", "pay", call("pay")).pending
    assert (found(db, status="waiting"), counted(db)) == (["t"], {})
    Agent([pay], model=ScriptedModel("Done."), db=db).resume("t", approve=pending.id)
    say(db, "t", "look", call("look", order="1"), "No.")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(indexing.catch_up, [Database.open(db)] * 4))
    totals = counted(db)
    assert (found(db, status="waiting"), found(db, waited=True)) == ([], ["t"])
    assert (totals["runs", "answered"], totals["waits", ""]) == (2, 1)
    assert (totals["tool_failures", "look"], ("tool_failures", "pay") in totals) == (1, False)


def test_a_run_writes_nothing_to_the_index(db):
    statements = []
    sa.event.listen(
        Database.open(db).engine, "before_cursor_execute", lambda *a: statements.append(a[2])
    )
    say(db, "t", "lamp", call("look", order="1"), "No.")
    assert statements
    assert not [sql for sql in statements if "search_" in sql or "tallies" in sql]


@pytest.mark.parametrize("way", ["owner", "prune"])
def test_erasure_leaves_no_word_in_the_index(db, way):
    for number in range(20):  # Each catch-up writes a segment, and some are merged.
        say(db, f"t{number}", f"qzxjkv{number} lamp", owner="ann")
        assert found(db, f"qzxjkv{number}") == [f"t{number}"]
    store = Database.open(db)
    assert (Agent(db=db).delete(owner="ann") if way == "owner" else erasure.prune(store, -9)) == 20
    say(db, "kept", "lamp")
    assert (found(db, "lamp"), counted(db)["runs", "answered"]) == (["kept"], 21)
    with store.read() as connection:
        assert "qzxj" not in str(connection.execute(schema.search_entries.select()).all())
    if store.is_sqlite:
        with closing(sqlite3.connect(db)) as raw:
            raw.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert b"qzxj" not in Path(db).read_bytes()


@given(st.text(max_size=60))
def test_any_text_is_found_by_itself_with_terms_that_need_no_escaping(text):
    assert set(terms.asked(text)) <= terms.stored(text)
    assert all(c.isalnum() or not c.isascii() for term in terms.stored(text) for c in term)


def test_the_command_searches_and_says_when_there_are_more(db):
    for thread in "abc":
        say(db, thread, f"lamp {thread}{thread}", owner="ann" if thread == "a" else None)

    def run(*args):
        return CliRunner().invoke(app, ["threads", *args, "--db", db], catch_exceptions=False)

    [row] = json.loads(run("lamp", "--owner", "ann", "--since", "1h", "--json").stdout)
    assert (row["thread_id"], row["match"]["text"]) == ("a", "lamp aa")
    assert "There are more" in run("lamp", "--limit", "2").stderr
    assert "No thread matches" in run("--status", "failed").stdout
