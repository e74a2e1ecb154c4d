"""The straight paths through the console and the chat, in Chromium."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from loopcap.agent import program_of
from loopcap.agents.qa.agent import qa_agent
from loopcap.plan_agent import plan_agent
from tests.server import agents
from tests.server.console.pages import PHONE, click, path_taken, said, write
from tests.server.harness import eventually, serving

pytestmark = pytest.mark.slow


def test_a_customer_returns_an_item_is_escalated_and_handed_back(api, visit):
    customer, desk = visit(api.customer("c1"), "/chat", **PHONE), visit(api)
    write(customer, "I want to return my headphones")
    expect(said(customer)).to_contain_text("The refund would be $79.00")
    click(customer, "Yes")
    expect(said(customer)).to_contain_text(re.compile("return.*1001|1001.*return", re.I | re.S))
    expect(said(customer)).not_to_contain_text("Shall I go ahead")
    write(customer, "Let me talk to a person")
    expect(customer.get_by_role("status")).to_contain_text("With a person")

    click(desk, "Tickets 1", "link")
    desk.locator(".tickets a").click()
    expect(desk.get_by_role("log")).to_contain_text("The refund would be $79.00")
    write(desk, "I have sent you a prepaid label.")
    expect(said(customer, "operator")).to_have_text("I have sent you a prepaid label.")
    write(customer, "And my lamp?")
    expect(said(desk, "user")).to_have_text("And my lamp?")

    click(desk, "Hand back")
    expect(customer.get_by_role("status")).to_have_text("Automated assistant")
    customer.reload()
    expect(said(customer, "operator")).to_be_visible()
    write(customer, "Where is my lamp?")
    expect(said(customer)).to_contain_text("JD55018274")
    assert "token" not in customer.url

    [thread] = api.ok("GET", "/v1/threads")
    runs = api.ok("GET", f"/v1/threads/{thread['thread_id']}")["runs"]
    assert [run["status"] for run in runs] == ["answered", "escalated", "escalated", "answered"]
    assert [(call["tool"], call["ok"]) for call in runs[0]["evidence"]] == [("start_return", True)]
    click(desk, "See the runs", "link")
    desk.locator("footer:has(.badge) button").first.click()
    taken = "Path taken: start, agent, tools, agent, escalate, end"
    expect(path_taken(desk)).to_have_attribute("aria-label", taken)


def test_the_keyboard_alone_signs_in_chats_and_approves(api, visit, clerk):
    page = visit(type(api)(api.url, None))
    for token in ("wrong", api.token):
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(f"{token}\n")
        if token == "wrong":
            expect(page.get_by_role("alert")).to_contain_text("not the operator's token")
    expect(page.get_by_label("Write a message")).to_be_focused()
    page.keyboard.type("refund it\n")
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_be_visible()
    for _ in range(4):
        page.keyboard.press("Shift+Tab")
    expect(approve).to_be_focused()
    page.wait_for_timeout(700)  # The focus must survive a poll.
    page.keyboard.press("Enter")
    expect(said(page)).to_have_text("Result: refunded 17")
    expect(page.get_by_label("Write a message")).to_be_focused()
    expect(page.get_by_role("region", name="Budget")).to_contain_text("2 / 12")
    expect(page.get_by_role("region", name="Trace")).to_contain_text("refunded 17")
    assert clerk.refunds == ["17"]


def test_the_trace_and_the_draft_are_live(api, visit, clerk, go_on):
    page = visit(api)
    write(page, "hold on")
    expect(page.get_by_role("region", name="Trace")).to_contain_text("hold()")
    expect(page.locator(".node[data-current]")).to_have_text("tools")
    page.reload()
    expect(page.get_by_role("log")).to_contain_text("Running hold")
    clerk.release.set()
    expect(said(page)).to_have_text("Result: released")

    page.goto(f"{api.url}/#/new/writer")
    write(page, "a story")
    expect(page.locator(".message[aria-hidden]")).to_have_text("Once upon")
    go_on.set()
    expect(said(page)).to_have_text("Once upon a time.")


def test_a_stop_before_the_run_has_an_id_holds(api, visit):
    page, held = visit(api), []
    page.route("**/v1/runs", lambda route: held.append(route))
    write(page, "wait for it")
    click(page, "Stop")
    eventually(lambda: page.wait_for_timeout(50) or held)
    held[0].continue_()
    expect(page.locator("footer .badge")).to_have_text("cancelled")


def test_a_message_whose_reply_is_lost_is_stored_once(api, visit):
    page = visit(api)
    page.route("**/v1/runs", lambda route: (route.fetch(), route.abort()), times=1)
    write(page, "hello")
    expect(said(page)).to_have_text("You said: hello")
    assert [thread["runs"] for thread in api.ok("GET", "/v1/threads")] == [1]


def test_markup_stays_text_and_fits_a_phone(api, visit):
    api.say(f"markup {agents.MARKUP} {'w' * 300}", agent="clerk", thread_id=agents.MARKUP)
    customer = api.customer(agents.MARKUP)
    customer.say(f"Let me talk to a person {agents.MARKUP}")
    ticket = api.ok("GET", "/v1/tickets")[0]["id"]
    reply = {"text": agents.MARKUP, "author": agents.MARKUP}
    api.ok("POST", f"/v1/tickets/{ticket}/replies", reply)

    def check(page, where):
        expect(page.locator(where)).to_contain_text(agents.MARKUP)
        assert page.locator("img[src=x], b:text-is('bold')").count() == 0
        widest = (
            "Math.max(...[...document.querySelectorAll('main, .transcript, .scroller, .sections')]"
        )
        assert page.evaluate(f"() => {widest}.map((box) => box.scrollWidth))") <= 360

    check(visit(customer, "/chat", **PHONE), ".messages")
    page = visit(api, **PHONE)
    click(page, "Menu")
    check(page, ".threads")
    click(page, "markup", "link")
    check(page, ".messages")
    click(page, "Run details")
    check(page, ".trace")
    page.goto(f"{api.url}/#/threads?q=bold")
    check(page, ".rows")
    page.goto(f"{api.url}/#/tickets")
    check(page, ".tickets")
    page.locator(".tickets a").click()
    check(page, ".messages")


def test_a_plan_and_the_heat_map(db, visit):
    model = agents.by_keyword({})
    programs = map(program_of, [plan_agent(model=model), qa_agent(sample=True, model=model)])
    with serving(db, programs) as api:
        page = visit(api)
        write(page, "calc{ calc{2 + 3} * 4 }")
        expect(page.locator(".plan li[data-status=done]")).to_have_count(2)
        taken = "Path taken: start, plan, execute, verify, execute, verify, answer, end"
        expect(path_taken(page)).to_have_attribute("aria-label", taken)
        page.locator(".evidence summary").last.click()
        expect(page.locator(".evidence pre").last).to_contain_text('"20"')

        click(page, "Tests", "link")
        expect(page.locator(".test")).to_have_count(3)
        click(page, "flaky")
        expect(page.locator(".test h2")).to_have_text(["login_redirect"])
        tests = {test["test"]: test for test in api.ok("GET", "/v1/agents/qa/tests")["tests"]}
        marks = [cell.get_attribute("data-mark") for cell in page.locator(".test .cell").all()]
        assert "".join(marks) == tests["login_redirect"]["history"]
        expect(page.locator(".notice")).to_contain_text("imported are not shown")


def test_a_long_thread_shows_its_start_when_asked(api, visit):
    for number in range(27):
        run = api.say(f"m{number}", wait=0, agent="clerk", thread_id="t")
    api.ok("GET", f"/v1/runs/{run['run_id']}?wait=30")
    page = visit(api, "/#/threads/t")
    expect(said(page)).to_be_in_viewport()
    expect(page.locator("article")).to_have_count(50)
    click(page, "Earlier messages")
    expect(page.locator("article")).to_have_count(54)


def test_the_chat_works_in_an_allowed_sites_frame(db, browser, tmp_path):
    shop = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=shop.serve_forever, daemon=True).start()
    origin = f"http://localhost:{shop.server_port}"
    with (
        shop,
        serving(db, [agents.support(db)], origins=[origin]) as api,
        browser.new_page() as page,
    ):
        first, second = (f"{api.url}/chat#token={api.customer(c).token}" for c in ("c1", "c2"))
        (tmp_path / "index.html").write_text(f'<iframe src="{first}" height="600"></iframe>')
        page.goto(origin)
        chat = page.frame_locator("iframe")
        chat.get_by_label("Write a message").fill("hello")
        click(chat, "Send")
        expect(said(chat)).to_have_text("You said: hello")
        page.locator("iframe").evaluate("(frame, url) => { frame.src = url }", second)
        expect(chat.get_by_text("How can we help?")).to_be_visible()
        expect(chat.locator("article")).to_have_count(0)
        shop.shutdown()
