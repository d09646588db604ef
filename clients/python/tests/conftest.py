import asyncio
import socket
import ssl
import uuid

import httpx
import pytest

from countersign import AsyncDelegate, AsyncGate, Delegate, Gate
from stack import Stack


@pytest.fixture(scope="session")
def _stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="session")
def stack_without_resume():
    with Stack(GATE_RESUME="") as stack:
        yield stack


@pytest.fixture
def call_id():
    return str(uuid.uuid4())


@pytest.fixture
def nobody():
    """The URL of a port that is ours, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def stack(_stack):
    _stack.tool.received.clear()
    return _stack


@pytest.fixture(params=["sync", "async"])
def app(request, stack):
    return App(stack, request.param == "sync")


class App:
    """Gives the sync and the async classes one face, so that every test holds both."""

    def __init__(self, stack, sync):
        self.stack, self.env, self.sync = stack, stack.env, sync

    def call(self, *args, **options):
        return self.gate("call", *args, **options)

    def gate(self, action, /, *args, url=None, token=None, **options):
        made_with = (url or self.env["GATE_URL"], token or self.env["AGENT_TOKEN"])
        http = self._http()
        client = (Gate if self.sync else AsyncGate)(*made_with, http=http)
        return self._use(client, http, lambda: getattr(client, action)(*args, **options))

    def record(self, *args, url=None, token=None, **options):
        made_with = (url or self.env["CONSOLE_URL"], token or self.env["DELEGATE_TOKEN"])
        scope = {"agent": "support-bot", "gate": "payments", "gate_url": self.env["GATE_URL"]}
        http = self._http()
        client = (Delegate if self.sync else AsyncDelegate)(*made_with, **scope, http=http)
        options = {"approver": "dana", "approved": True} | options
        return self._use(client, http, lambda: client.record(*args, **options))

    def _http(self):
        # Loading the system's certificates for every client would take most of the tests' time.
        return (httpx.Client if self.sync else httpx.AsyncClient)(
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), timeout=60
        )

    def _use(self, client, http, action):
        if self.sync:
            with http, client:
                return action()

        async def use():
            async with http, client:
                return await action()

        return asyncio.run(use())
