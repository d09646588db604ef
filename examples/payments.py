"""A pretend payments tool, which remembers every change that it is asked to make.

GET /orders/ID     what is owed on an order; for A-2 it grows with each look
POST /refunds      pays out, as does /payouts
POST /busy         answers 429 and does nothing, the first time that it sees a body
POST /hang-up      acts, then drops the connection without an answer
POST /redirect     acts, then points at /refunds
GET /received      every change so far
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Payments(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[dict[str, str]] = []
        self.turned_away: set[str] = set()
        self.owed = {"A-1": 20, "A-2": 95, "A-3": 500}


class _Handler(BaseHTTPRequestHandler):
    server: Payments

    def do_GET(self) -> None:
        order = self.path.removeprefix("/orders/")
        if self.path == "/received":
            self._answer(200, self.server.received)
        elif order in self.server.owed:
            owed = self.server.owed[order]
            if order == "A-2":
                self.server.owed[order] += 5  # a late fee
            self._answer(200, {"order": order, "owed": owed})
        else:
            self._answer(404, {"error": "no such order"})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        if self.path == "/busy" and body not in self.server.turned_away:
            self.server.turned_away.add(body)
            self._answer(429, {"error": "slow down"})
            return
        self.server.received.append({"method": self.command, "path": self.path, "body": body})
        if self.path != "/hang-up":
            self._answer(307 if self.path == "/redirect" else 200, {"done": True})

    do_DELETE = do_POST

    def _answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 307:
            self.send_header("Location", "/refunds")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
