"""A loopback server that gives canned replies, for the quirks of each provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Canned(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.bodies, self.headers, self.paths = [], [], [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        reply = self.server.replies.pop(0)
        status, document, headers = reply(body) if callable(reply) else reply
        if isinstance(document, list):
            events = (json.dumps(event, ensure_ascii=False) for event in document)
            document = "".join(f"data: {event}\r\n\r\n" for event in events)
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((document if isinstance(document, str) else json.dumps(document)).encode())


def ok(document):
    return 200, document, {}


def says(content=None, usage=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": "stop"}
    return ok({"choices": [choice], "usage": usage})


def calls(name, **message):
    function = {"name": name, "arguments": '{"order_id": "1"}'}
    return says(tool_calls=[{"id": "call_1", "function": function}], **message)


def refuses(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}
