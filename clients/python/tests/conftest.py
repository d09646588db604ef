import asyncio

import pytest

from countersign import AsyncDelegate, AsyncGate, Delegate, Gate
from stack import Stack


@pytest.fixture(scope="session")
def _stack():
    with Stack() as stack:
        yield stack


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

    def call(self, *args, url=None, token=None, **options):
        made_with = (url or self.env["GATE_URL"], token or self.env["AGENT_TOKEN"])
        client = (Gate if self.sync else AsyncGate)(*made_with)
        return self._use(client, lambda: client.call(*args, **options))

    def record(self, *args, url=None, token=None, **options):
        made_with = (url or self.env["CONSOLE_URL"], token or self.env["DELEGATE_TOKEN"])
        scope = {"agent": "support-bot", "gate": "payments", "gate_url": self.env["GATE_URL"]}
        client = (Delegate if self.sync else AsyncDelegate)(*made_with, **scope)
        options = {"approver": "dana", "approved": True} | options
        return self._use(client, lambda: client.record(*args, **options))

    def _use(self, client, action):
        if self.sync:
            with client:
                return action()

        async def use():
            async with client:
                return await action()

        return asyncio.run(use())
