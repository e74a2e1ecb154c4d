from concurrent.futures import ThreadPoolExecutor

from loopcap.server import limits as module
from loopcap.server.access import Visitor
from loopcap.server.limits import Allowance, Limits, Throttle
from tests.server import agents
from tests.server.harness import eventually, serving


def test_a_large_body_is_refused_with_or_without_its_length(api):
    piece, as_json = b" " * 65536, {"Content-Type": "application/json"}
    for content in (piece * 17, iter([piece] * 17)):
        response = api.post("/v1/threads/t/decisions", content=content, headers=as_json)
        assert response.status_code == 413
        assert "1,048,576 bytes" in response.json()["detail"]
    assert api.customer("c1").post("/v1/runs", content=piece * 123).status_code == 413
    refused = api.customer("c1").post("/v1/runs", json={"message": "a" * 4001})
    assert "4,000 characters" in refused.json()["detail"]


def test_a_burst_passes_and_then_the_rate_holds(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(module, "monotonic", lambda: now[0])
    throttle = Throttle(Limits(customer=Allowance(2, 1, 1)))

    def passed(name):
        return sum(not throttle.wait_for(Visitor(name)) for _ in range(100))

    assert (passed("a"), passed("b"), throttle.wait_for(Visitor("a"))) == (20, 20, 0.5)
    now[0] = 3
    assert passed("a") == 6
    now[0] = 1000
    assert passed("a") == 20
    assert len(throttle._full_at) == 1


def test_one_customers_flood_leaves_the_others_alone(db):
    with serving(db, [agents.support(db)], limits=Limits(customer=Allowance(0.2, 1, 1))) as api:
        loud = api.customer("c1")
        responses = [loud.get("/v1/threads") for _ in range(3)]
        assert [response.status_code for response in responses] == [200, 200, 429]
        assert 1 <= int(responses[-1].headers["Retry-After"]) <= 5
        assert api.customer("c2").get("/v1/threads").is_success


def test_runs_past_the_limit_are_refused_but_a_repeat_is_not(db, clerk):
    with serving(db, [clerk.program()], limits=Limits(Allowance(200, 2, 8))) as api:

        def send(key):
            body = {"message": "wait", "agent": "clerk"}
            return api.post("/v1/runs", json=body, headers={"Idempotency-Key": key}).status_code

        with ThreadPoolExecutor(6) as pool:
            first = dict(zip("abcdef", pool.map(send, "abcdef"), strict=True))
        assert sorted(first.values()) == [202, 202, 429, 429, 429, 429]
        assert {key: send(key) for key in first} == first
        clerk.release.set()
        eventually(lambda: send("g") == 202)


def test_one_customer_cannot_take_every_place(db):
    class Never:
        async def start(self): ...
        async def dispatch(self, thread_id): ...
        async def stop(self): ...

    with serving(db, [agents.support(db)], dispatcher=Never()) as api:
        senders = [*[api.customer("c1")] * 4, api.customer("c2")]
        statuses = [each.post("/v1/runs", json={"message": "hi"}).status_code for each in senders]
        assert statuses == [202, 202, 202, 429, 202]


def test_a_closed_stream_frees_its_place(db, clerk):
    with serving(db, [clerk.program()], limits=Limits(Allowance(200, 8, 1))) as api:
        path = f"/v1/runs/{api.say('wait', wait=0, agent='clerk')['run_id']}/events"

        def status():
            with api.stream("GET", path) as response:
                return response.status_code

        with api.stream("GET", path):
            assert status() == 429
        eventually(lambda: status() == 200)
        clerk.release.set()


def test_parked_messages_take_nobodys_place_and_have_a_limit_of_their_own(db, clerk):
    limits = Limits(Allowance(200, 2, 8), parked_messages=3)
    with serving(db, [clerk.program()], limits=limits) as api:
        [unknown] = api.say("page", agent="clerk", thread_id="stuck")["pending"]
        sent = [api.post("/v1/runs", json={"message": n, "thread_id": "stuck"}) for n in "abcd"]
        assert [response.status_code for response in sent] == [202, 202, 202, 429]
        assert "3 messages behind" in sent[-1].json()["detail"]
        assert api.say("hi", agent="clerk")["status"] == "answered"
        api.ok("POST", "/v1/threads/stuck/decisions", {"done": [unknown["id"]]})
        last = f"/v1/runs/{sent[2].json()['run_id']}"
        eventually(lambda: api.ok("GET", last)["answer"] == "You said: c")
