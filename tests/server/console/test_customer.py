"""An end user's chat, and the tickets that come of it."""

import pytest
from playwright.sync_api import expect

from tests.server import agents
from tests.server.console.pages import PHONE, click, said, write
from tests.server.harness import Client, serving, tokens

pytestmark = pytest.mark.slow
PERSON = "Let me talk to a person"
HOSTILE = """**Bold**, a [link](https://example.test/a?b=1), 2*3*4 and __init__.

<script>window.obeyed = 1</script> <img src=x onerror="window.obeyed = 1">

<iframe src="/healthz"></iframe><svg onload="window.obeyed = 1"><style>@import "/x";</style>

![leak](https://example.test/leak.png) ![own](/healthz) ![data](data:image/svg+xml,<svg/>)
[a](javascript:window.obeyed=1) [b](JaVaScRiPt&#58;obeyed=1) [c](java\tscript:obeyed=1)
<javascript:obeyed=1> [d](data:text/html,x) [e](//example.test) [f](#token=x) [g][ref]
[h](https://example.test "t\\" onmouseover=\\"obeyed=1") ![i"onerror="obeyed=1](https://e.test/")

[ref]: javascript:obeyed=1

| a | b |
|--:|:-:|
| <b onclick=x>1</b> | `<i>` |

```"><img src=x onerror=obeyed=1>
code
```
"""


def renew(page, api, token):
    page.goto(f"{api.url}/chat#token={token}")


def test_a_reply_in_an_older_chat_is_announced_and_reachable(api, visit):
    page = visit(api.customer("c1"), "/chat")
    write(page, PERSON)
    expect(page.get_by_role("status")).to_contain_text("With a person")
    click(page, "New conversation")
    write(page, "hello")
    expect(said(page)).to_have_text("You said: hello")
    ticket = api.ok("GET", "/v1/tickets")[0]["id"]
    api.ok("POST", f"/v1/tickets/{ticket}/replies", {"text": "I am here."})
    click(page, "A person has replied")
    expect(said(page, "operator")).to_have_text("I am here.")
    click(page, "Your conversations")
    expect(page.locator(".row")).to_have_count(2)
    click(page, "hello")
    expect(said(page)).to_have_text("You said: hello")
    expect(page.locator(".news button")).to_have_count(0)


def test_text_that_is_sent_as_the_token_expires_is_kept(api, visit):
    customer = api.customer("c1")
    customer.say("hello")
    page = visit(customer, "/chat")
    expect(said(page)).to_be_visible()
    expired = {"authorization": f"Bearer {tokens(api.token).sign('c1', -1)[0]}"}
    page.route("**/v1/runs", lambda route: route.continue_(headers=expired), times=1)
    write(page, "a long complaint")
    expect(page.get_by_text("This chat has timed out")).to_be_visible()
    renew(page, api, api.customer("c1").token)
    expect(page.get_by_label("Write a message")).to_have_value("a long complaint")
    click(page, "Send")
    expect(said(page)).to_have_text("You said: a long complaint")
    page.reload()
    expect(page.get_by_label("Write a message")).to_have_value("")


def test_a_draft_stays_with_its_customer(api, visit):
    page = visit(api.customer("c1"), "/chat")
    box = page.get_by_label("Write a message")
    box.fill("my secret")
    typing_in = box.element_handle()
    renew(page, api, api.customer("c1", expires_in=600).token)
    page.wait_for_url(f"{api.url}/chat")
    assert typing_in.evaluate("(box) => box === document.activeElement")
    for customer, text in (("c2", ""), ("c1", "my secret")):
        renew(page, api, api.customer(customer).token)
        expect(box).to_have_value(text)


def test_a_ticket_shows_new_messages_and_a_close_can_be_undone(api, visit):
    customer = api.customer("c1")
    customer.say(PERSON)
    page, desk = visit(customer, "/chat"), visit(api, "/#/tickets")
    for number, text in enumerate(("Hello?", "Anyone?"), 1):
        write(page, text)
        expect(desk.locator(".tickets a")).to_contain_text(f"{number} new message")
        expect(page.get_by_text("Sent to our team")).to_be_visible()
    expect(page.locator("article[data-role=agent]")).to_have_count(1)

    desk.locator(".tickets a").click()
    expect(desk.locator("aside")).to_contain_text("asked for a person")
    expect(desk.locator("main")).not_to_contain_text("escalate_to_human")
    for choice, status in (("Cancel", "open"), ("Close ticket", "closed")):
        click(desk, "Close")
        click(desk.get_by_role("dialog"), choice)
        expect(desk.locator(".bar .badge")).to_have_text(status)
    expect(page.get_by_role("status")).to_have_text("Automated assistant")
    click(desk, "Reopen")
    expect(page.get_by_role("status")).to_contain_text("With a person")


def test_the_reply_stays_in_view_when_a_phones_keyboard_opens(api, visit):
    customer = api.customer("c1")
    customer.say("word " * 300)
    page = visit(customer, "/chat", **PHONE)
    write(page, "hello")
    expect(said(page)).to_have_text("You said: hello")
    page.set_viewport_size({"width": 360, "height": 400})
    expect(said(page)).to_be_in_viewport(ratio=0.9)
    write(page, "Where is my lamp?")
    expect(said(page)).to_contain_text("JD55018274")
    expect(said(page)).to_be_in_viewport(ratio=0.9)


def test_a_bad_token_no_token_and_a_policy_get_plain_words(api, visit):
    page = visit(Client(api.url, None), "/chat")
    expect(page.locator("h2")).to_have_text("Please sign in first")
    for token in ("nonsense", "%E0%A4%A", "é☃", api.token):
        renew(page, api, token)
        expect(page.locator("body")).to_have_text(
            "This link has expiredOpen the chat again from your account."
        )
    renew(page, api, api.customer("c1").token)
    write(page, "What is your policy?")
    expect(said(page)).to_contain_text("30 days")
    expect(said(page)).not_to_contain_text(".md")


def test_any_agent_can_have_a_chat_with_files_and_questions(db, clerk, visit):
    with serving(db, [clerk.program()], chat=["clerk"], ask_user=["ask_size"]) as api:
        page = visit(api.customer("u1"), "/chat")
        with page.expect_file_chooser() as chooser:
            click(page, "Attach")
        chooser.value.set_files({"name": "a.pdf", "mimeType": "text/plain", "buffer": agents.PDF})
        write(page, "my size")
        expect(said(page)).to_have_text("Which size?")
        write(page, "M")
        expect(said(page)).to_have_text("Result: M")
        expect(page.get_by_role("log").get_by_role("button")).to_have_text(["a.pdf"])


def test_hostile_markdown_runs_nothing_and_fetches_nothing(db, clerk, visit):
    with serving(db, [clerk.program()], chat=["clerk"]) as api:
        user = api.customer("u1")
        # Without the CSP, so that the renderer and the sanitiser are what is tested.
        page, fetched = visit(user, "/chat", bypass_csp=True), []
        expect(page.get_by_text("How can we help?")).to_be_visible()
        page.on("request", lambda request: "/v1/" in request.url or fetched.append(request.url))
        write(page, HOSTILE)
        answer = said(page)
        expect(answer.locator("strong")).to_have_text("Bold")
        for literal in ("2*3*4 and __init__", "<script>window.obeyed = 1</script>"):
            expect(answer).to_contain_text(literal)
        parts = answer.locator("*").evaluate_all(
            "(all) => all.map((e) => [e.localName, e.getAttributeNames(), e.protocol])"
        )
        table = {"table", "thead", "tbody", "tr", "th", "td"}
        assert {tag for tag, _, _ in parts} == {"p", "strong", "a", "br", "pre", "code", *table}
        assert {n for _, names, _ in parts for n in names} == {"href", "target", "rel", "title"}
        assert {protocol for tag, _, protocol in parts if tag == "a"} == {"https:"}
        assert (page.evaluate("window.obeyed"), fetched) == (None, [])
