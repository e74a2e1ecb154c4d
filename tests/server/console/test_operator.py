"""Nothing moves under the pointer, nothing typed is lost, no list ends in silence, and no value
changes on its way through the page."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from loopcap import Agent
from loopcap.agent import program_of
from loopcap.agents import qa_agent
from loopcap.cli.app import app
from loopcap.store import schema
from loopcap.store.database import Database
from tests.server import agents, demo
from tests.server.console.pages import click, path_taken, region, said, write
from tests.server.harness import Client, eventually, mounted, serving

pytestmark = pytest.mark.slow


def copy_thread(db, run, times):
    """Copy a thread of one run, which is quicker than running it again."""
    keys = {"id": run["thread_id"]}, {"id": run["run_id"]}, {"run_id": run["run_id"]}
    with Database.open(db).write() as connection:
        for table, key in zip((schema.threads, schema.runs, schema.calls), keys, strict=True):
            for row in connection.execute(table.select().filter_by(**key)).mappings().all():
                ids = row.keys() & {"id", "thread_id", "run_id"}
                fresh = {"indexed_at": 0} if table is schema.threads else {}
                copies = [
                    {**row, **fresh, **{k: f"{row[k]}{n}" for k in ids}} for n in range(times)
                ]
                connection.execute(table.insert(), copies)


def test_a_double_click_approves_one_call_and_moves_no_card(api, visit, clerk):
    runs = [api.say("refund", agent="clerk") for _ in range(2)]
    page = visit(api, "/#/inbox")
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_have_count(2)
    second = page.locator(".decision").nth(1)
    place = second.bounding_box()
    approve.first.dblclick(delay=120)
    expect(page.locator("article[data-gone]")).to_contain_text("Approved")
    api.say("credit", agent="clerk")
    expect(page.locator(".decision")).to_have_count(3)
    assert second.bounding_box() == place
    statuses = [api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30")["status"] for run in runs]
    assert (statuses, clerk.refunds) == (["answered", "waiting"], ["17"])


def test_a_list_holds_still_under_the_pointer(api, visit):
    api.say("first", agent="clerk")
    page = visit(api)
    titles = page.locator(".threads a > .line")
    titles.first.hover()
    api.say("second", agent="clerk")
    expect(titles).to_have_text(["first", "second"])
    page.mouse.move(700, 400)
    expect(titles).to_have_text(["second", "first"])


def test_an_edit_keeps_a_long_id_survives_folding_and_is_recorded(api, visit, clerk):
    api.say("credit", agent="clerk", context={"user": "u1", "tenant": agents.BIG})
    page = visit(api, "/#/inbox")
    page.get_by_label("Your name").fill("Ann")
    expect(page.locator(".call dd")).to_have_text([str(agents.BIG), "20.0", '"sorry"'])
    page.get_by_text("Edit the arguments").click()
    box = page.get_by_label("Arguments")
    box.fill(box.input_value().replace("sorry", "goodwill"))
    page.get_by_text("Edit the arguments").click()
    page.reload()
    expect(page.locator(".preview")).to_contain_text("goodwill")
    click(page, "Approve edit")
    assert eventually(lambda: page.wait_for_timeout(50) or clerk.refunds) == [
        (agents.BIG, 20.0, "goodwill")
    ]

    page.locator(".inbox header a").click()
    decisions = region(page, "Decisions")
    expect(decisions).to_contain_text("Ann edited and approved credit")
    expect(decisions.locator("time")).to_be_visible()
    expect(decisions.locator("del")).to_contain_text('note="sorry"')
    edited = f'credit(account={agents.BIG}, amount=20.0, note="goodwill")'
    expect(decisions.locator("ins")).to_have_text(edited)
    expect(region(page, "Context").locator("dd")).to_have_text(['"u1"', str(agents.BIG)])


def test_a_long_inbox_has_a_count_and_a_way_to_the_rest(api, db, visit):
    copy_thread(db, api.say("refund", agent="clerk"), 119)
    page = visit(api, "/#/inbox")
    expect(page.get_by_role("link", name="Inbox 120")).to_be_visible()
    for shown in (50, 100):
        expect(page.locator("main .list-end")).to_contain_text(f"The oldest {shown} of 120")
        page.locator("main .list-end button").click()
    expect(page.locator(".decision")).to_have_count(120)


def test_one_thread_is_found_among_300(api, db, visit):
    for text in ("My zebra lamp flickers", "break", "thanks"):
        api.say(text, agent="clerk", thread_id="t")
    copy_thread(db, api.say("hello", agent="clerk"), 298)
    page = visit(api, "/#/threads")
    rows = page.locator(".rows .row")
    expect(page.locator("main .list-end")).to_contain_text("The latest 50")
    page.get_by_label("Search messages").fill("flicker")
    expect(rows).to_have_text([re.compile("My zebra lamp flickers.*earlier failed")])
    page.get_by_label("Search messages").fill("")
    expect(rows).to_have_count(50)
    page.get_by_label("Status").select_option("failed")
    page.reload()
    expect(rows).to_have_count(1)

    click(page, "Overview", "link")
    region(page, "Stop reasons").locator(".bars a").click()
    expect(page.get_by_role("button", name="Reason: model error")).to_be_visible()
    rows.click()
    expect(page.locator(".inspector h2")).to_contain_text("failed")


def test_a_call_of_an_agent_that_is_no_longer_served_is_rejected(api, db, visit, clerk):
    run = api.say("refund", agent="clerk")
    with serving(db, [agents.named("other", Agent(model=agents.by_keyword({})))]) as other:
        page = visit(other, "/#/inbox")
        page.get_by_label("Reason").fill("Retired")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        click(page, "Reject")
        expect(page.locator("article[data-gone]")).to_contain_text("Rejected")
        ended = eventually(lambda: other.ok("GET", f"/v1/runs/{run['run_id']}?wait=30"))
    assert (ended["decisions"][0]["said"], ended["pending"], clerk.refunds) == ("Retired", [], [])


def test_writing_as_a_customer_makes_a_trial_that_they_never_see(api, visit):
    customer = api.customer("c1")
    customer.say("hello", thread_id="theirs")
    page = visit(api, "/#/threads/theirs")
    expect(page.locator(".notice")).to_contain_text("c1's own conversation")
    expect(page.locator(".composer")).to_be_hidden()
    click(page, "Start a trial", "link")
    write(page, "Where is my lamp?")
    expect(said(page)).to_contain_text("JD55018274")
    expect(page.locator(".talk .bar .badge")).to_have_text("trial")
    assert [thread["thread_id"] for thread in customer.ok("GET", "/v1/threads")] == ["theirs"]


def test_a_large_test_history_has_strips_a_count_and_a_search_by_error(db, visit, tmp_path):
    # None of the first 250 tests is in the last 50 runs.
    rows = [f"old{n},fail,r{run},Error in case {n}x" for run in range(3) for n in range(250)]
    rows += [f"new,pass,r{run}," for run in range(3, 53)]
    (tmp_path / "h.csv").write_text("\n".join(["test,status,run,message", *rows]))
    CliRunner().invoke(app, ["tests", "import", str(tmp_path / "h.csv"), "--db", db])
    with serving(db, [program_of(qa_agent(model=agents.by_keyword({}), db=db))]) as api:
        page = visit(api, "/#/tests")
        for shown in (100, 200):
            expect(page.locator("main .list-end")).to_contain_text(f"{shown} of 251 tests")
            page.locator("main .list-end button").click()
        expect(page.locator(".test")).to_have_count(251)
        page.get_by_label("Search by name or error").fill("case 249x")
        expect(page.locator(".test h2")).to_have_text(["old249"])
        expect(page.locator(".test .cell[data-mark=f]")).to_have_count(3)


def test_the_inbox_takes_an_answer_an_unknown_action_and_a_sub_agents_call(api, visit):
    runs = [api.say(text, agent="clerk") for text in ("discount", "page", "delegate")]
    page = visit(api, "/#/inbox")
    page.get_by_label("Answer").fill("10%")
    for name in ("Answer", "It happened", "Approve"):
        click(page, name)
    expect(page.locator("[data-decided]")).to_have_count(3)
    ended = [api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30") for run in runs]
    assert ([run["status"] for run in ended], ended[0]["answer"]) == (
        ["answered"] * 3,
        "Result: 10%",
    )
    click(page, "Clear decided")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    click(page, "delegate", "link")
    expect(page.locator(".trace [aria-level='1'] .call")).to_contain_text(["billing("])
    expect(page.locator(".trace [aria-level='2'] .call")).to_contain_text(["refund("])


def test_a_users_own_graph_is_drawn_with_the_path_that_it_took(db, visit):
    with serving(db, [program_of(demo.newsroom(db))]) as api:
        api.say("spring", agent="newsroom", thread_id="plain")
        page = visit(api, "/#/threads/plain")
        expect(page.locator(".node:not([data-taken])")).to_have_text(["editor_review"])
        api.say("our prices", agent="newsroom")
        click(page, "Inbox", "link")
        expect(page.locator(".asked")).to_have_text("May I publish the post on 'our prices'?")
        page.get_by_label("Answer").fill("Yes")
        click(page, "Answer")
        expect(page.locator("[data-decided]")).to_be_visible()
        page.locator(".inbox header a").click()
        ending = re.compile("write, editor_review, publish, end$")
        expect(path_taken(page)).to_have_attribute("aria-label", ending)
        expect(page.locator(".edge:not([data-taken])")).to_have_attribute(
            "data-edge", "write publish"
        )


def test_a_thread_is_downloaded_and_erased(api, visit):
    api.say("status", agent="clerk", thread_id="t")
    page = visit(api, "/#/threads/t")
    saved = {}
    for name in ("replay test", "eval case"):
        click(page, "More")
        with page.expect_download() as download:
            click(page, name)
        saved[download.value.suggested_filename] = Path(download.value.path()).read_text()
    assert json.loads(saved["t.replay.json"])["runs"][0]["input"] == "status"
    assert "get_order" in saved["t.cases.yaml"]
    for choice, left in (("Cancel", 1), ("Erase", 0)):
        click(page, "More")
        click(page, "Erase this thread")
        click(page.get_by_role("dialog"), choice)
        expect(page.locator(".threads a")).to_have_count(left)
        assert len(api.ok("GET", "/v1/threads")) == left


def test_a_mounted_console_and_chat_use_the_applications_sign_in(db, visit):
    with mounted(db) as url:

        def as_user(name, path):
            cookie = {"name": "user", "value": name, "url": url.removesuffix("agents")}
            return visit(Client(url, None), path, [cookie])

        chat = as_user("u1", "/chat")
        write(chat, "pay")
        expect(said(chat)).to_contain_text("A person on our team needs to check")
        desk = as_user("staff-ann", "/#/inbox")
        click(desk, "Approve")
        expect(said(chat)).to_have_text("Result: paid from the open pool")
        desk.locator(".inbox header a").click()
        expect(region(desk, "Decisions")).to_contain_text("ann approved pay")
        chat.goto(url)
        expect(chat.get_by_text("Sign in to the application as an operator")).to_be_visible()
