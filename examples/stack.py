#!/usr/bin/env python3
"""Run a command against a fresh gate and the payments tool, on loopback.

    examples/stack.py [--quiet] COMMAND [ARGUMENT...]

The command finds GATE_URL, CONSOLE_URL, TOOL_URL and a token for each role in
its environment. The gate is $COUNTERSIGN_BIN, or is built from this clone.
"""

import functools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from payments import Payments

ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def binary() -> Path:
    if given := os.environ.get("COUNTERSIGN_BIN"):
        return Path(shutil.which(given) or given).resolve()
    subprocess.run(["go", "build", "-o", "countersign", "./cmd/countersign"], cwd=ROOT, check=True)
    return ROOT / "countersign"


class Stack:
    """Both servers, for the length of a `with` block. `variables` are more for the Caddyfile."""

    def __init__(self, **variables: str) -> None:
        self._variables = variables

    def __enter__(self) -> "Stack":
        with ExitStack() as undo:
            self.directory = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="countersign-")))
            self.tool = undo.enter_context(Payments())
            threading.Thread(target=self.tool.serve_forever, args=(0.05,), daemon=True).start()
            undo.callback(self.tool.shutdown)

            with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
                gate_port, self._console_port = a.getsockname()[1], b.getsockname()[1]
            roles = ("AGENT", "APPROVER", "DELEGATE", "AUDITOR")
            self.env = {f"{role}_TOKEN": secrets.token_hex(24) for role in roles} | {
                "GATE_URL": f"http://127.0.0.1:{gate_port}",
                "CONSOLE_URL": f"http://127.0.0.1:{self._console_port}",
                "TOOL_URL": self.tool.url,
            }
            self._ports = (gate_port, self._console_port)
            self.start_gate()
            undo.callback(self.stop_gate)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def start_gate(self) -> None:
        log = self.directory / "gate.log"
        homes = dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(self.directory))
        with log.open("ab") as output:
            self._gate = subprocess.Popen(
                [binary(), "run", "--config", ROOT / "examples/Caddyfile"],
                cwd=self.directory,
                env=os.environ | self._variables | self.env | homes,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + 60
        while error := self._not_ready():
            if self._gate.poll() is not None or time.monotonic() > deadline:
                self._gate.kill()
                self._gate.wait()
                raise RuntimeError(f"the gate did not start: {error}\n{log.read_text()}")
            time.sleep(0.05)

    def stop_gate(self) -> None:
        self._gate.terminate()
        self._gate.wait()

    def fetch(self, role: str, route: str, body: object = None) -> bytes:
        """Use the console's API as APPROVER or AUDITOR: a POST if there is a body."""
        headers = {"Authorization": "Bearer " + self.env[role + "_TOKEN"], "Content-Type": "application/json"}
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection = HTTPConnection("127.0.0.1", self._console_port, timeout=60)
        try:
            connection.request(method, "/api/v1" + route, sent, headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise OSError(f"{method} {route}: HTTP {response.status}: {answer!r}")
        return answer

    def as_approver(self, route: str, body: object = None) -> Any:
        return json.loads(self.fetch("APPROVER", route, body))

    def _not_ready(self) -> OSError | None:
        try:
            for port in self._ports:
                socket.create_connection(("127.0.0.1", port)).close()
            self.fetch("AUDITOR", "/key")
        except OSError as error:
            return error
        return None


def run(command: list[str], env: dict[str, str] | None = None, *, quiet: bool = False) -> int:
    def say(line: str) -> None:
        if not quiet:
            print(line, file=sys.stderr)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the gate is stopped too
    with Stack() as stack:
        say(f"The inbox is at {stack.env['CONSOLE_URL']}")
        say(f"Sign in with the token {stack.env['APPROVER_TOKEN']}")
        status = subprocess.call(command, env=os.environ | stack.env | (env or {}))
        say(f"Changes that reached the tool: {len(stack.tool.received)}")
        for request in stack.tool.received:
            say(f"    {request['method']} {request['path']!a} {request['body']!a}")
        return status


if __name__ == "__main__":
    quiet = sys.argv[1:2] == ["--quiet"]
    command = sys.argv[1 + quiet :]
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    try:
        sys.exit(run(command, quiet=quiet))
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"stack.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
