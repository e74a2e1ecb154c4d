"""A real server on a loopback port, and a client for it."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cache

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI

from loopcap import Agent, ToolContext, tool
from loopcap.server import EndUser, Operator, mount, process
from loopcap.server.access import Tokens
from loopcap.server.limits import Limits
from loopcap.server.roster import Roster
from loopcap.server.service import Service
from loopcap.store.database import Database
from loopcap.testing import call
from tests.server.agents import by_keyword

TOKEN = "a-token-for-these-tests"
tokens = cache(Tokens)


class Client(httpx2.Client):
    def __init__(self, url, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)
        self.url, self.token = url, token

    def ok(self, method, path, body=None, **more):
        response = self.request(method, path, json=body, **more)
        assert response.is_success, response.text
        return response.json()

    def say(self, message, wait=30, **fields):
        return self.ok("POST", f"/v1/runs?wait={wait}", {"message": message, **fields})

    def customer(self, customer_id, **more):
        made = self.ok("POST", "/v1/customer-tokens", {"customer_id": customer_id, **more})
        return Client(self.url, made["token"])

    def events(self, run, after=0):
        """Yield (id or None, event)."""
        path, headers = f"/v1/runs/{run['run_id']}/events", {"Last-Event-ID": str(after)}
        with self.stream("GET", path, headers=headers) as response:
            yield from parse_events(response)

    def ag_ui(self, agent, thread_id, *texts, **more):
        messages = [{"id": text, "role": "user", "content": text} for text in texts]
        body = {"threadId": thread_id, "runId": "r", "messages": messages, **more}
        return self.post(f"/v1/agents/{agent}/ag-ui", json=body)


def parse_events(response):
    assert response.status_code == 200, response.read()
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield int(fields["id"]) if "id" in fields else None, json.loads(fields["data"])
            fields = {}


@contextmanager
def serving(db, programs, *, limits=None, origins=(), dispatcher=None, chat=(), ask_user=()):
    """Serve in a thread, and give the operator's client."""
    limits = limits or Limits(customer=replace(Limits.customer, requests_per_second=50))
    roster = Roster(programs, chat, ask_user)
    service = Service(Database.open(db), roster, tokens(TOKEN), limits, dispatcher)
    ready = threading.Event()
    server = process.Server(service, origins, ready.set)
    with process.listen("127.0.0.1", 0) as listening, Client(process.address(listening)) as client:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        assert ready.wait(30)
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(30)
            assert not thread.is_alive()


@contextmanager
def mounted(db):
    """Run an application with its own lifespan and cookies, and give the address of its mount."""
    pool = {}

    @asynccontextmanager
    async def lifespan(app):
        pool["state"] = "open"
        yield

    async def sign_in(request):
        if name := request.cookies.get("user"):
            return Operator(name[6:]) if name.startswith("staff-") else EndUser(name)
        return None

    @tool(approval=True)
    def pay(given: ToolContext) -> str:
        """Pay."""
        return f"paid from the {given.deps['state']} pool"

    agent = Agent([pay], name="till", model=by_keyword({"pay": call("pay")}), deps=pool, db=db)
    app = FastAPI(lifespan=lifespan)
    mount(app, "/agents", [agent], sign_in=sign_in, chat=[agent])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with process.listen("127.0.0.1", 0) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"{process.address(listening)}/agents"
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def command(*args, token=TOKEN):
    """Run `loopcap serve`. Give the process, the operator's client and what it printed."""
    argv = [sys.executable, "-m", "loopcap", "serve", "--port", "0", *map(str, args)]
    environment = {**os.environ, "LOOPCAP_TOKEN": token}
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, text=True) as child:
        try:
            printed = ""
            while "Console:" not in printed:
                line = child.stdout.readline()
                assert line, "The server ended before it was ready."
                printed += line
            token = token or re.search(r"#token=(\S+)", printed)[1]
            with Client(re.search(r" at (\S+)", printed)[1], token) as client:
                yield child, client, printed
        finally:
            child.kill()


def eventually(look, seconds=30):
    give_up = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < give_up, "It never happened."
        time.sleep(0.05)
    return found


def lacking(what):
    """CI must have everything. Elsewhere, say what to install."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This needs {what}.")
