"""Questions, deciders, owners, files, trials and erasure, over HTTP and AG-UI."""

import json
from base64 import b64encode

import pytest
import yaml

from loopcap import Agent, Budget
from loopcap.testing import assert_replays
from tests.server import agents
from tests.server.harness import parse_events, serving

INVOICE = {"name": "invoice é.pdf", "data": b64encode(agents.PDF).decode()}


@pytest.fixture
def api(db, clerk):
    """A server on which end users reach clerk, and not private."""
    private = agents.named("private", Agent(model=agents.by_keyword({})))
    with serving(db, [clerk.program(), private], chat=["clerk"], ask_user=["ask_size"]) as client:
        yield client


def decide(client, run, **decisions):
    return client.post(f"/v1/threads/{run['thread_id']}/decisions?wait=30", json=decisions)


def test_an_answer_a_reason_and_who_decided(api):
    run = api.say("discount", agent="clerk", context={"user": "u1"})
    [[asked]] = [waiting["pending"] for waiting in api.ok("GET", "/v1/inbox")]
    ended = decide(api, run, answers={asked["id"]: "10%"}, by="ann").json()
    [made] = ended["decisions"]
    assert (ended["answer"], ended["context"]) == ("Result: 10%", {"user": "u1"})
    assert (made["by"], made["question"]) == ("ann", "What discount may I give?")

    run = api.say("delegate", agent="clerk")
    ended = decide(api, run, reject={run["pending"][0]["id"]: "Too much"}).json()
    assert "They said: Too much" in ended["answer"]


def test_an_end_user_answers_only_the_questions_that_are_theirs(api):
    user = api.customer("u1")
    run = user.say("size")
    [asked] = run["questions"]
    assert (run["answer"], api.ok("GET", "/v1/inbox")) == ("Which size?", [])
    assert decide(api.customer("u2"), run, answers={asked["id"]: "S"}).status_code == 404
    assert decide(user, run, answers={asked["id"]: "M"}, by="ann").json()["answer"] == "Result: M"
    assert api.ok("GET", f"/v1/runs/{run['run_id']}")["decisions"][0]["by"] == "u1"
    said = [m["text"] for m in user.ok("GET", f"/v1/threads/{run['thread_id']}")["messages"]]
    assert said == ["size", "Which size?", "M", "Result: M"]

    for message in ("discount", "refund"):
        run = user.say(message)
        [call] = api.ok("GET", f"/v1/runs/{run['run_id']}")["pending"]
        assert run["questions"] == []
        assert decide(user, run, answers={call["id"]: "100%"}).status_code == 403
        assert decide(user, run, approve=[call["id"]]).status_code == 403
    assert api.ok("GET", "/v1/counts")["inbox"] == 2


def test_ag_ui_carries_owners_files_and_answers(api):
    source = {"type": "data", "value": INVOICE["data"], "mimeType": "application/pdf"}
    parts = [{"type": "text", "text": "size"}, {"type": "document", "source": source}]
    sent = {"messages": [{"id": "1", "role": "user", "content": parts}]}
    *_, (_, last) = parse_events(api.ag_ui("clerk", "t", **sent, forwardedProps={"owner": "u1"}))
    [asked] = last["outcome"]["interrupts"]
    assert (asked["reason"], asked["message"]) == ("input_required", "Which size?")
    resume = [{"interruptId": asked["id"], "status": "resolved", "payload": {"answer": "L"}}]
    user = api.customer("u1")
    *_, (_, last) = parse_events(user.ag_ui("clerk", "t", resume=resume))
    assert last["result"]["answer"] == "Result: L"
    assert user.get(f"/v1/runs/{last['result']['run_id']}/files/0").content == agents.PDF


def test_a_file_reaches_only_its_owner(api):
    user = api.customer("u1")
    run = user.say("hello", files=[INVOICE], thread_id="t")
    path = f"/v1/runs/{run['run_id']}/files/"
    assert user.ok("GET", "/v1/threads/t")["messages"][0]["files"] == [INVOICE["name"]]
    assert user.get(f"{path}0").content == api.get(f"{path}0").content == agents.PDF
    for other in (api.customer("u2"), api.customer("u1", trial=True)):
        assert other.get(f"{path}0").status_code == 404
    assert user.get(f"{path}1").status_code == 404
    for data in ("not base64!", b64encode(b"<script>").decode()):
        sent = {"message": "hi", "files": [{"data": data}]}
        assert user.post("/v1/runs", json=sent).status_code == 400


def test_an_owner_sees_neither_trials_nor_agents_that_did_not_opt_in(api):
    user, trial = api.customer("u1"), api.customer("u1", trial=True)
    api.say("hi", agent="private", owner="u1", thread_id="private")
    api.say("hi", agent="clerk", owner="u1", thread_id="trial", trial=True)
    api.say("hi", agent="clerk", owner="u1", thread_id="theirs")
    for client, own in ((user, "theirs"), (trial, "trial")):
        assert [thread["thread_id"] for thread in client.ok("GET", "/v1/threads")] == [own]
        for other in {"private", "trial", "theirs"} - {own}:
            assert client.get(f"/v1/threads/{other}").status_code == 404
            sent = {"message": "hi", "thread_id": other}
            assert client.post("/v1/runs", json=sent).status_code == 404
    for more in ({"agent": "private"}, {"owner": "u2"}, {"context": {"user": "root"}}):
        assert user.post("/v1/runs", json={"message": "hi", **more}).status_code == 403


def test_an_end_user_reads_no_stop_in_the_runtimes_words(db, clerk):
    program = clerk.program(budget=Budget(cycles=2), escalate=lambda _: None)
    with serving(db, [program], chat=["clerk"]) as api:
        user = api.customer("u1")
        for text in ("refund", "break"):
            user.say(text, thread_id="t")
        seen, all_of_it = (client.get("/v1/threads/t").text for client in (user, api))
        for hidden in (agents.SECRET, "order_id"):
            assert hidden in all_of_it
            assert hidden not in seen


def test_listing_and_erasing_threads_and_owners(api):
    for thread, owner in (("a", "u/1"), ("b", "u/1"), ("c", "u2"), ("d", None)):
        api.say("refund", agent="clerk", thread_id=thread, owner=owner)

    def listed(**params):
        return [thread["thread_id"] for thread in api.ok("GET", "/v1/threads", params=params)]

    assert listed(owner="u/1") == ["b", "a"]
    assert {o["owner"]: o["threads"] for o in api.ok("GET", "/v1/owners")} == {"u/1": 2, "u2": 1}
    assert api.ok("DELETE", "/v1/owners/u%2F1") == {"deleted": 2}
    assert api.ok("DELETE", "/v1/threads/d") == {"deleted": 1}
    assert api.delete("/v1/threads/d").status_code == 404
    assert listed() == ["c"]


def test_a_call_of_an_agent_that_is_gone_can_be_rejected_but_not_run(db, clerk, api):
    run = api.say("refund", agent="clerk")
    ids = [run["pending"][0]["id"]]
    with serving(db, [agents.named("other", Agent(model=agents.by_keyword({})))]) as other:
        assert decide(other, run, approve=ids).status_code == 409
        ended = decide(other, run, reject=ids, by="ann").json()
    assert (ended["pending"], ended["decisions"][0]["by"], clerk.refunds) == ([], "ann", [])


def test_a_thread_downloads_as_a_replay_test_and_as_a_case(db, tmp_path):
    agent = Agent(model=agents.by_keyword({}), name="echo")
    with serving(db, [agents.named("echo", agent)]) as api:
        api.say("hello", agent="echo", thread_id="t")
        (tmp_path / "t.json").write_bytes(api.get("/v1/threads/t/replay").content)
        [case] = yaml.safe_load(api.get("/v1/threads/t/case").content)
    assert case["message"] == "hello"
    assert assert_replays(tmp_path / "t.json", agent)[0].answer == "You said: hello"


def test_a_ticket_counts_unanswered_messages_and_can_be_reopened(db):
    with serving(db, [agents.support(db)]) as api:
        user = api.customer("c1")
        for text in ("Let me talk to a person", "Hello?", "Anyone?"):
            user.say(text, thread_id="t")
        [ticket] = api.ok("GET", "/v1/tickets")
        path = f"/v1/tickets/{ticket['id']}"
        assert (ticket["unanswered"], ticket["last_message"]) == (2, "Anyone?")
        assert api.ok("GET", "/v1/counts") == {"inbox": 0, "tickets": 1, "unanswered": 1}
        assert json.dumps(user.ok("GET", "/v1/threads/t")["messages"]).count('"agent"') == 1
        api.ok("POST", f"{path}/replies", {"text": "Here."})
        assert api.ok("GET", "/v1/tickets")[0]["unanswered"] == 0
        api.ok("POST", f"{path}/close")
        assert api.ok("POST", f"{path}/reopen")["status"] == "open"
        api.ok("POST", f"{path}/close")
        user.say("Let me talk to a person", thread_id="t")
        assert "another open ticket" in api.post(f"{path}/reopen").json()["detail"]


def test_search_keeps_owners_apart(api):
    for owner in ("u1", "u2"):
        api.customer(owner).say(f"status of the lamp of {owner}x", thread_id=owner)
    api.say("lamp", agent="private", owner="u1")
    api.say("lamp", agent="clerk", owner="u1", trial=True)
    user = api.customer("u1")

    def hits(client, **params):
        return [thread["thread_id"] for thread in client.ok("GET", "/v1/threads", params=params)]

    assert len(hits(api, q="lamp")) == 4
    assert hits(user, q="lamp") == hits(user, q="lamp", owner="u2") == ["u1"]
    assert hits(user, status="answered") == ["u1"]
    assert hits(user, q="u2x") == hits(user, q="lamp", agent="private") == []
    assert (hits(user, q="get_order"), hits(api, q="get_order")) == ([], ["u2", "u1"])
    assert user.get("/v1/threads?tool=get_order").status_code == 403


def test_the_overview_and_the_metrics_agree(api):
    for text in ("status", "status", "break", "refund"):
        api.say(text, agent="clerk")
    clerk = api.ok("GET", "/v1/overview?hours=24&spans=7&utc_offset=-5")["agents"]["clerk"]
    runs = {status: sum(amounts) for status, amounts in clerk["runs"].items()}
    assert (runs, sum(clerk["reasons"]["model_error"])) == ({"answered": 2, "failed": 1}, 1)
    assert {
        'loopcap_runs_total{agent="clerk",status="answered"} 2',
        'loopcap_run_duration_seconds_bucket{agent="clerk",le="+Inf"} 3',
        'loopcap_tool_calls_total{agent="clerk",tool="get_order"} 2',
        'loopcap_waiting_calls{agent="clerk"} 1',
    } <= set(api.get("/metrics").text.splitlines())
