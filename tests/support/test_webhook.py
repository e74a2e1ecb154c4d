import base64
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loopcap.agents.support import webhook
from loopcap.errors import UsageError
from loopcap.testing import call
from tests.support.shops import Chat, load, row


@pytest.fixture
def shop(monkeypatch):
    """A receiver that answers with its `statuses`, then with 204, and keeps what it `got`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.got.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("LOOPCAP_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("LOOPCAP_WEBHOOK_SECRET", "whsec_" + base64.b64encode(b"key").decode())
        yield server
        server.shutdown()


def settled(database):
    give_up = time.monotonic() + 30
    while webhook.undelivered(database) and time.monotonic() < give_up:
        time.sleep(0.02)
    return not webhook.undelivered(database)


def test_actions_and_tickets_arrive_signed(shop, db, database, tmp_path):
    load(database, tmp_path, row(), row(order="B-200", status="pending"))
    chat = Chat(db, call("start_return"), call("cancel_order"), customer="ann", sample=False)
    for text in ("Return the mug", "yes", "Cancel B-200", "yes", "Human", "Hurry"):
        chat.say(text)
    assert settled(database)
    events = [json.loads(body) for _, body in shop.got]
    kinds = ["return.created", "cancellation.created", "ticket.created", "ticket.message"]
    assert [event["type"] for event in events] == kinds
    assert (events[0]["data"]["amount"], events[3]["data"]["text"]) == ("5.00", "Hurry")
    for headers, body in shop.got:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = base64.b64encode(hmac.digest(b"key", signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{digest}"


def test_a_failed_delivery_is_tried_again_with_the_same_id(shop, db, database, monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_SECONDS", (0.01,))
    shop.statuses += [500, 302]
    Chat(db, sample=False).say("Human")
    assert settled(database)
    assert len(shop.got) == 3
    assert len({headers["webhook-id"] for headers, _ in shop.got}) == 1


def test_the_sample_shop_sends_nothing(shop, db, database):
    chat = Chat(db, call("cancel_order"))
    for text in ("Cancel my order", "yes", "Human", "Hurry"):
        chat.say(text)
    assert webhook.undelivered(database) == shop.got == []


def test_a_webhook_needs_a_secret(shop, db, monkeypatch):
    monkeypatch.delenv("LOOPCAP_WEBHOOK_SECRET")
    with pytest.raises(UsageError, match="LOOPCAP_WEBHOOK_SECRET"):
        Chat(db).say("Human")
