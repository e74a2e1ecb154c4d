"""The server that the stand-ins share. A `mind` decides what each of them says."""

import hashlib
import json
import re
import secrets
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "stand-in-key-0123"
THOUGHT = "Private thoughts."


@dataclass
class Seen:
    """A request, in no provider's form."""

    said: list[str]  # by the user
    results: list[str]  # since the user's last message
    tools: list[str]
    files: list[str] = field(default_factory=list)  # as base64


@dataclass
class Turn:
    text: str = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)


class Refusal(Exception):
    def __init__(self, status, body):
        self.status, self.body = status, body


class Events(list):
    content_type = "text/event-stream"

    def written(self):
        named = (f"event: {e['type']}\n" if "type" in e and e != "[DONE]" else "" for e in self)
        data = (e if e == "[DONE]" else json.dumps(e) for e in self)
        return "".join(f"{name}data: {text}\n\n" for name, text in zip(named, data, strict=True))


def tokens(value):
    return len(json.dumps(value)) // 3


def sign(*what):
    return hashlib.sha256(json.dumps(what, sort_keys=True).encode()).hexdigest()[:24]


def new_id(prefix="", length=12):
    return prefix + secrets.token_hex(length)[:length]


def pieces(text):
    return re.findall(r".{1,7}", text, re.DOTALL)


def typed(kind, document):
    """Return the document as the provider's own SDK type reads and writes it."""
    return kind.model_validate(document).model_dump(mode="json", by_alias=True, exclude_unset=True)


class StandIn(ThreadingHTTPServer):
    name = ""  # for load_model
    key_env = url_env = ""
    url_path = ""  # in that variable
    routes = ()
    key_header = "Authorization"
    takes_pdfs = True

    def __init__(self, mind):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mind, self.window = mind, 1_000_000
        self.bodies, self.refusals, self.seen = [], [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    @property
    def environment(self):
        return {self.key_env: KEY, self.url_env: self.url + self.url_path}

    def answer(self, path, headers, body):
        self.bodies.append(body)
        if path not in self.routes:
            raise Refusal(404, {"error": {"message": "Not found"}})
        if headers[self.key_header] != "Bearer " * (self.key_header == "Authorization") + KEY:
            raise self.wrong_key()
        return self.reply(path, body)

    def think(self, seen):
        self.seen.append(seen)
        return self.mind(seen)

    def refusal(self, message, status=400, **more):
        error = {"message": message, "type": "invalid_request_error", **more}
        return Refusal(status, {"error": error})

    def wrong_key(self):
        return self.refusal("Incorrect API key provided.", 401)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = 200, self.server.answer(self.path, self.headers, body)
        except Refusal as refusal:
            status, reply = refusal.status, refusal.body
            self.server.refusals.append(json.dumps(reply))
        self.send_response(status)
        self.send_header("Content-Type", getattr(reply, "content_type", "application/json"))
        self.end_headers()
        self.wfile.write(
            (reply.written() if isinstance(reply, Events) else json.dumps(reply)).encode()
        )
