import json
import re

import jwt
import pytest

from loopcap.cli.hosting import _built, programs
from loopcap.cli.settings import ModelSettings
from loopcap.errors import UsageError
from loopcap.server.access import Tokens
from loopcap.server.app import _origin
from loopcap.server.roster import Roster
from tests.server import agents
from tests.server.harness import TOKEN, Client, parse_events, serving, tokens

# What a customer gets from each route, on another customer's ids. A new route must be added here.
STRANGER_GETS = {
    "GET /v1/agents": 403,
    "GET /v1/agents/{agent}": 403,
    "GET /v1/agents/{agent}/tests": 403,
    "POST /v1/agents/{agent}/ag-ui": 404,
    "POST /v1/runs": 404,
    "GET /v1/runs/{run_id}": 404,
    "GET /v1/runs/{run_id}/events": 404,
    "POST /v1/runs/{run_id}/cancel": 404,
    "GET /v1/threads": 200,
    "GET /v1/threads/{thread_id}": 404,
    "POST /v1/threads/{thread_id}/decisions": 403,
    "POST /v1/threads/{thread_id}/cancel": 404,
    "GET /v1/runs/{run_id}/files/{number}": 404,
    "DELETE /v1/threads/{thread_id}": 403,
    "GET /v1/threads/{thread_id}/replay": 403,
    "GET /v1/threads/{thread_id}/case": 403,
    "GET /v1/inbox": 403,
    "GET /v1/counts": 403,
    "GET /v1/me": 200,
    "GET /v1/overview": 403,
    "GET /metrics": 403,
    "GET /v1/owners": 403,
    "DELETE /v1/owners/{owner}": 403,
    "POST /v1/tickets/{ticket_id}/reopen": 403,
    "POST /v1/customer-tokens": 403,
    "GET /v1/tickets": 403,
    "GET /v1/tickets/{ticket_id}": 403,
    "POST /v1/tickets/{ticket_id}/replies": 403,
    "POST /v1/tickets/{ticket_id}/hand-back": 403,
    "POST /v1/tickets/{ticket_id}/close": 403,
}


def test_every_route_with_no_token_and_with_another_customers(api):
    owner, stranger, nobody = api.customer("c1"), api.customer("c2"), Client(api.url, None)
    owner.say("Let me talk to a person", thread_id="held")
    run = owner.say("return my headphones", thread_id="private")
    ticket = api.ok("GET", "/v1/tickets")[0]
    ids = {**run, "agent": "support", "ticket_id": ticket["id"], "number": 0, "owner": "c1"}
    yes = [{"id": "1", "role": "user", "content": "yes"}]
    bodies = {
        "runs": {"message": "yes", "thread_id": "private"},
        "ag-ui": {"threadId": "private", "runId": "r", "messages": yes},
        "decisions": {"approve": [api.ok("GET", f"/v1/runs/{run['run_id']}")["pending"][0]["id"]]},
        "customer-tokens": {"customer_id": "c1"},
        "replies": {"text": "hello"},
    }

    def everything():
        paths = ["/v1/threads/private", "/v1/threads/held", "/v1/threads", "/v1/tickets"]
        return [api.ok("GET", path) for path in paths]

    before, got = everything(), {}
    paths = nobody.ok("GET", "/openapi.json")["paths"]
    assert list(paths.pop("/healthz")) == ["get"]
    for path, methods in paths.items():
        for method in map(str.upper, methods):
            url, body = path.format(**ids), bodies.get(path.rpartition("/")[2])
            assert nobody.request(method, url, json=body).status_code == 401
            response = stranger.request(method, url, json=body)
            assert "headphones" not in response.text.lower()
            got[f"{method} {path}"] = response.status_code
    assert got == STRANGER_GETS
    assert stranger.ok("GET", "/v1/threads") == []
    assert everything() == before
    assert nobody.get("/%761/threads").status_code == 404


def test_someone_elses_looks_like_nothing(api):
    run, stranger = api.say("hello", agent="clerk", thread_id="t"), api.customer("c2")
    for kind, real in (("threads", "t"), ("runs", run["run_id"])):
        theirs, none = (stranger.get(f"/v1/{kind}/{name}") for name in (real, "none"))
        assert (theirs.status_code, theirs.text.replace(repr(real), "'none'")) == (404, none.text)


def test_a_customer_cannot_choose_an_agent_a_context_or_a_decision(api):
    customer = api.customer("c1")
    for more in ({"agent": "clerk"}, {"context": {"customer_id": "c2"}}):
        assert customer.post("/v1/runs", json={"message": "hi", **more}).status_code == 403
    assert customer.ag_ui("clerk", "new", "hi").status_code == 403
    run = customer.say("return my headphones", thread_id="t")
    call_id = api.ok("GET", f"/v1/runs/{run['run_id']}")["pending"][0]["id"]
    resume = [{"interruptId": call_id, "status": "resolved", "payload": {"approved": True}}]
    assert customer.ag_ui("support", "t", resume=resume).status_code == 403
    assert customer.post("/v1/threads/t/decisions", json={"approve": [call_id]}).status_code == 403
    assert run["asks_customer"]
    assert api.ok("GET", "/v1/inbox") == []
    assert "return" in customer.say("yes", thread_id="t")["answer"].lower()


def test_a_customer_sees_no_trace_and_no_error(api):
    customer = api.customer("c1")
    runs = [customer.say(text, thread_id=text) for text in ("lamp", "break", "return")]
    runs.append(customer.ok("POST", "/v1/threads/return/cancel"))
    assert [run["status"] for run in runs] == ["answered", "escalated", "waiting", "cancelled"]
    seen = [runs, [event for _, event in parse_events(customer.ag_ui("support", "a", "lamp"))]]
    for run in runs:
        events = [event for _, event in customer.events(run)]
        assert [event["type"] for event in events] == ["run_ended"]
        seen += [events, customer.ok("GET", f"/v1/threads/{run['thread_id']}")]
    hidden = [agents.SECRET, "track_delivery", "start_return", "evidence", "usage"]
    everything = json.dumps([api.ok("GET", f"/v1/threads/{run['thread_id']}") for run in runs])
    assert [word for word in hidden if word in everything] == hidden
    assert [word for word in hidden if word in json.dumps(seen)] == []


def test_the_sample_shops_threads_stay_out_of_the_real_shop(api, db):
    api.customer("c1").say("hello", thread_id="t")
    with serving(db, [agents.support(db, sample=False)]) as real:
        assert real.customer("c1").ok("GET", "/v1/threads") == []
        assert real.customer("c1").get("/v1/threads/t").status_code == 404
        assert real.post("/v1/runs", json={"message": "hi", "thread_id": "t"}).status_code == 409


def test_only_a_live_token_of_this_server_counts():
    ours = tokens(TOKEN)
    good = ours.sign("c1", 60)[0]
    assert Tokens(TOKEN).identify(f"bearer {good}").owner == "c1"
    assert ours.identify(f"Bearer {TOKEN}").is_operator
    claims = jwt.decode(good, options={"verify_signature": False})
    head, _, signature = good.split(".")
    for bad in [
        ours.sign("c1", -1)[0],
        Tokens("another-servers-token").sign("c1", 60)[0],
        jwt.encode(claims, None, "none"),
        f"{head}.{ours.sign('c2', 60)[0].split('.')[1]}.{signature}",
        TOKEN[:-1],
        "",
        "é.é.é",
    ]:
        assert ours.identify(f"Bearer {bad}") is None
    assert ours.identify(TOKEN) is None


def test_only_allowed_origins_may_call_and_frame(db, clerk):
    with serving(db, [clerk.program()], origins=["https://Shop.example:443/"]) as api:

        def allowed(origin):
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            asking["Access-Control-Request-Headers"] = "authorization,idempotency-key,content-type"
            return Client(api.url, None).options("/v1/runs", headers=asking).is_success

        def framers(path):
            return re.search(
                "frame-ancestors (.*)", api.get(path).headers["Content-Security-Policy"]
            )[1]

        assert allowed("https://shop.example")
        assert not allowed("https://other.example")
        assert (framers("/chat"), framers("/")) == ("'self' https://shop.example", "'none'")


@pytest.mark.parametrize("given", ["*", "shop.example", "https://a.example/chat", "https://a; x"])
def test_what_is_not_an_origin_is_refused(given):
    with pytest.raises(UsageError, match="not an origin"):
        _origin(given)


def test_a_shops_own_support_agent_is_the_only_one_for_customers(db, tmp_path):
    (tmp_path / "shop.py").write_text(
        "from loopcap.agents import support_agent\ndesk = support_agent(return_days=7)"
    )
    served = programs(ModelSettings(db=db), [f"{tmp_path / 'shop.py'}:desk"], False, [])
    with serving(db, served) as api:
        customer = api.customer("c1")
        assert customer.ag_ui("support", "a", "hello").status_code == 403
        run = customer.say("Let me talk to a person")
        assert api.ok("GET", f"/v1/runs/{run['run_id']}")["agent"] == "desk"
        assert customer.say("hello", thread_id=run["thread_id"])["status"] == "escalated"


def test_an_agent_that_is_opened_to_end_users_gets_none_of_the_operators_mcp_tools(db, tmp_path):
    (tmp_path / "app.py").write_text("from loopcap import Agent\nhelper = Agent()")
    settings = ModelSettings(db=db, mcp=tmp_path / "mcp.json")
    program = _built(settings, f"{tmp_path / 'app.py'}:helper", {}, ["helper"])
    assert (program.mcp, Roster([program], ["helper"]).for_users) == (None, ["helper"])
    with pytest.raises(UsageError, match="has the tool ask_sise"):
        Roster([program], ["helper"], ["ask_sise"])
