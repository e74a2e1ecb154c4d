"""The API inside someone's own application."""

import pytest
from fastapi import FastAPI

from loopcap import Agent
from loopcap.errors import UsageError
from loopcap.server import mount
from tests.server import agents
from tests.server.harness import Client, mounted


def signed_in(url, cookie):
    client = Client(url, None)
    client.cookies.set("user", cookie)
    return client


def test_the_applications_sign_in_decides_who_is_who(db):
    with mounted(db) as url:
        stranger = Client(url, None)
        ann, u1, u2 = (signed_in(url, name) for name in ("staff-ann", "u1", "u2"))
        assert stranger.get("/v1/threads").status_code == 401
        assert stranger.get(url.replace("/agents", "/%61gents") + "/v1/threads").status_code == 404
        run = u1.say("pay", thread_id="a/b")
        assert u2.get("/v1/threads/a%2Fb").status_code == 404
        assert u1.get("/v1/inbox").status_code == 403

        [call] = ann.ok("GET", "/v1/inbox")[0]["pending"]
        path, yes = "/v1/threads/a%2Fb/decisions?wait=30", {"approve": [call["id"]], "by": "bob"}
        for foreign in ({"Sec-Fetch-Site": "cross-site"}, {"Origin": "https://other.example"}):
            assert ann.post(path, json=yes, headers=foreign).status_code == 403
        assert ann.ok("POST", path, yes)["decisions"][0]["by"] == "ann"
        answer = u1.ok("GET", f"/v1/runs/{run['run_id']}")["answer"]
        assert answer == "Result: paid from the open pool"
        assert "customer.js" in stranger.get("/chat").text


def test_what_cannot_be_mounted_is_refused(db, tmp_path):
    one, other = (Agent(model=agents.by_keyword({}), db=at) for at in (db, tmp_path / "other.db"))
    with pytest.raises(UsageError, match="not a prefix"):
        mount(FastAPI(), "agents", [one], sign_in=lambda _: None)
    with pytest.raises(UsageError, match="the same db"):
        mount(FastAPI(), "/agents", [one, other], sign_in=lambda _: None)
