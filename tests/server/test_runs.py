from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY
from urllib.parse import quote

import pytest

from tests.server.harness import eventually, serving


def kinds(events):
    return [event["type"] for _, event in events]


def test_a_message_gets_an_outcome_with_evidence(api):
    run = api.say("status of 17", agent="clerk")
    assert (run["status"], run["answer"]) == ("answered", "Result: shipped")
    assert [call["result"] for call in run["evidence"]] == ["shipped"]
    assert (run["agent"], run["budget"]["cycles"], run["usage"]["cycles"]) == ("clerk", 12, 2)
    assert api.ok("GET", f"/v1/runs/{run['run_id']}") == run


def test_a_thread_remembers_its_agent(api):
    first = api.say("hello", agent="clerk")
    api.say("whoami", thread_id=first["thread_id"], context={"user": "ada"})
    thread = api.ok("GET", f"/v1/threads/{first['thread_id']}")
    said = [message["text"] for message in thread["messages"]]
    assert said == ["hello", "You said: hello", "whoami", "Result: ada"]
    other = {"message": "hi", "agent": "writer", "thread_id": first["thread_id"]}
    assert api.post("/v1/runs", json=other).status_code == 409


@pytest.mark.parametrize("thread_id", ["a/b/cancel", "100%25 é?#"])
def test_any_thread_id_can_be_fetched(api, thread_id):
    api.say("hello", agent="clerk", thread_id=thread_id)
    assert api.ok("GET", f"/v1/threads/{quote(thread_id, safe='')}")["thread_id"] == thread_id


def test_a_long_thread_is_read_in_pages(api):
    customer, expected = api.customer("c1"), []
    for number in range(5):
        run = customer.say(f"Let me talk to a person ({number})", thread_id="t")
        ticket = api.ok("GET", "/v1/tickets")[0]["id"]
        api.ok("POST", f"/v1/tickets/{ticket}/replies", {"text": f"reply {number}"})
        expected += [run["input"], *[ANY] * (number == 0), f"reply {number}"]
    said, up_to = [], 99
    while up_to:
        page = customer.ok("GET", f"/v1/threads/t?limit=2&up_to={up_to}")
        said, up_to = [m["text"] for m in page["messages"]] + said, page["earlier_runs"]
    assert said == expected


def test_threads_are_listed_in_pages(api):
    for number in range(5):
        api.say("hello", agent="clerk", thread_id=f"t{number}")
    seen, cursor = [], {}
    while page := api.ok("GET", "/v1/threads", params={"limit": 2, **cursor}):
        seen += [thread["thread_id"] for thread in page]
        cursor = {"after": page[-1]["thread_id"]}
    assert seen == ["t4", "t3", "t2", "t1", "t0"]
    assert api.ok("GET", "/v1/threads?agent=writer") == []


@pytest.mark.parametrize("thread", [{}, {"thread_id": "t"}])
def test_a_key_stores_a_message_once(api, thread):
    def send(message):
        body = {"message": message, "agent": "clerk", **thread}
        return api.post("/v1/runs", json=body, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(6) as pool:
        assert len({sent.json()["run_id"] for sent in pool.map(send, ["hello"] * 6)}) == 1
    assert [found["runs"] for found in api.ok("GET", "/v1/threads")] == [1]
    assert "another message" in send("goodbye").json()["detail"]


def test_messages_sent_at_once_are_all_answered(api):
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: api.say(f"m{n}", agent="clerk", thread_id="t"), range(6)))
    assert [run["answer"] for run in runs] == [f"You said: m{n}" for n in range(6)]
    assert len(api.ok("GET", "/v1/threads/t")["messages"]) == 12


def test_a_run_outlives_its_stream_which_resumes(api, clerk):
    run = api.say("hold", wait=0, agent="clerk")
    first = []
    for numbered in api.events(run):
        first.append(numbered)
        if numbered[1]["type"] == "tool_called":
            break
    clerk.release.set()
    *stored, (last_id, ended) = api.events(run, after=first[-1][0])
    stored = [(number, event) for number, event in stored if number]
    assert [number for number, _ in first + stored] == [1, 2, 3, 4, 5]
    assert (last_id, ended["outcome"]["answer"]) == (None, "Result: released")
    assert kinds(api.events(run, after=5)) == ["run_ended"]


def test_a_late_reader_gets_the_whole_draft_and_a_cancel_keeps_it(api):
    run = api.say("a story", wait=0, agent="writer")
    for _ in range(2):
        draft = ""
        for number, event in api.events(run):
            draft += event["text"] if number is None else ""
            if draft == "Once upon":
                break
    cancelled = api.ok("POST", f"/v1/runs/{run['run_id']}/cancel")
    assert cancelled["status"] == "cancelled"
    assert cancelled["answer"].startswith("Once upon [cut short]")


def test_cancelling_a_thread_stops_its_queue_too(api, clerk):
    api.say("wait", wait=0, agent="clerk", thread_id="t")
    api.say("hello", wait=0, thread_id="t")
    api.ok("POST", "/v1/threads/t/cancel")
    assert [run["status"] for run in api.ok("GET", "/v1/threads/t")["runs"]] == ["cancelled"] * 2
    assert api.say("again", thread_id="t")["status"] == "answered"


def test_an_approval_acts_once_however_often_it_is_sent(api, clerk):
    run = api.say("refund", agent="clerk", thread_id="t")
    assert [found["pending"] for found in api.ok("GET", "/v1/inbox")] == [run["pending"]]
    body = {"approve": [run["pending"][0]["id"]]}
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(lambda _: api.post("/v1/threads/t/decisions?wait=30", json=body), range(4))
        assert sorted(response.status_code for response in sent) == [202, 400, 400, 400]
    assert clerk.refunds == ["17"]
    assert api.ok("GET", "/v1/inbox") == []


def test_a_run_says_since_when_it_waits_only_while_it_does(api, clerk):
    run = api.say("refund", agent="clerk", thread_id="t")
    assert run["waiting_since"]
    body = {"approve": [run["pending"][0]["id"]]}
    assert api.ok("POST", "/v1/threads/t/decisions?wait=30", body)["waiting_since"] is None


def test_a_stream_that_ends_in_a_wait_says_since_when(api, clerk):
    run = api.say("refund", wait=0, agent="clerk")
    *_, (_, ended) = api.events(run)
    assert ended["outcome"]["waiting_since"]


def test_an_edit_is_checked_and_then_runs(api, clerk):
    call_id = api.say("refund", agent="clerk", thread_id="t")["pending"][0]["id"]
    assert api.post("/v1/threads/t/decisions", json={"edit": {call_id: {}}}).status_code == 400
    api.ok("POST", "/v1/threads/t/decisions?wait=30", {"edit": {call_id: {"order_id": "18"}}})
    assert clerk.refunds == ["18"]


def test_a_message_behind_an_unknown_action_waits_and_then_runs(api):
    lost = api.say("page", agent="clerk", thread_id="t")
    behind = api.say("hello", thread_id="t")
    assert (behind["status"], behind["pending"]) == ("waiting", lost["pending"])
    assert "is saved" in api.ok("GET", "/v1/threads/t")["messages"][-1]["text"]
    api.ok("POST", "/v1/threads/t/decisions", {"done": [lost["pending"][0]["id"]]})
    eventually(lambda: api.ok("GET", f"/v1/runs/{behind['run_id']}")["status"] == "answered")


def test_any_agents_ticket_takes_a_reply(db, clerk):
    with serving(db, [clerk.program(escalate=lambda outcome: None)]) as api:
        run = api.say("break", agent="clerk", thread_id="t")
        ticket = f"/v1/tickets/{run['ticket']['id']}"
        api.ok("POST", f"{ticket}/replies", {"text": "On it.", "author": "Night desk"})
        last = api.ok("GET", "/v1/threads/t")["messages"][-1]
        assert (last["role"], last["author"], last["text"]) == ("operator", "Night desk", "On it.")
        assert api.ok("POST", f"{ticket}/close")["status"] == "closed"
        assert api.ok("GET", "/v1/tickets") == []


def test_bad_requests_name_their_fault_and_store_nothing(api):
    good = {"message": "hi", "agent": "clerk"}
    deep = b'{"message": "hi", "agent": "clerk", "context": {"a": %s}}'
    for body, status, words in [
        ({"message": "hi"}, 400, "needs an `agent`"),
        ({**good, "message": " "}, 400, "empty"),
        ({**good, "thread_id": "a\0b"}, 400, "printable"),
        ({**good, "agent": "support"}, 400, "customer's id"),
        ({**good, "agent": "shop.py:agent"}, 404, "Use one of: clerk"),
        ({**good, "model": "local:x.gguf"}, 422, "body.model"),
        ({**good, "base_url": "http://127.0.0.1:1"}, 422, "body.base_url"),
        (deep % b"NaN", 400, "not JSON data"),
        (deep % (b"[" * 40 + b"]" * 40), 400, "nested"),
        (deep % (b"[" * 100_000 + b"]" * 100_000), 400, "parsing"),
        (b'{"message": "hi", "\\ud800": 1}', 422, "body"),
        (b"\xff\xfe{", 400, "parsing"),
    ]:
        sent = {"content" if isinstance(body, bytes) else "json": body}
        response = api.post("/v1/runs", headers={"Content-Type": "application/json"}, **sent)
        assert response.status_code == status, response.text
        assert words in response.json()["detail"]
    assert api.ok("GET", "/v1/threads") == []
