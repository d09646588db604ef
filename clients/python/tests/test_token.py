"""A function for the token, against a real gate."""

import asyncio
import uuid

import httpx
import pytest

from countersign import Gate, NoResult


def source(app, tokens):
    """A function that hands out these tokens in turn, and is async if the client is."""

    def token():
        return tokens.pop(0)

    async def later():
        await asyncio.sleep(0)
        return token()

    return token if app.sync else later


def test_the_token_is_asked_for_again_at_a_retry(app, stack):
    tokens = [app.env["AGENT_TOKEN"] + "\n", "one-that-the-gate-does-not-know"]
    result = app.call("/refunds", '{"amount":21}', call_id=str(uuid.uuid4()), wait=60, token=source(app, tokens))
    assert (result.code, tokens, stack.tool.received) == ("unauthenticated", [], [])


def test_both_clients_sign_in_with_what_a_function_returns(app, stack):
    call_id, body = str(uuid.uuid4()), '{"amount":22}'
    recorded = app.record("/refunds", body, call_id=call_id, token=source(app, [app.env["DELEGATE_TOKEN"]]))
    result = app.call("/refunds", body, call_id=call_id, token=lambda: app.env["AGENT_TOKEN"])
    assert (recorded.state, result.code, len(stack.tool.received)) == ("approved", "executed", 1)


def test_a_function_that_fails_sends_nothing(app, stack):
    with pytest.raises(IndexError):
        app.call("/orders/A-1", method="GET", token=source(app, []))
    for bad in (None, "two words"):
        with pytest.raises(ValueError, match="the token is empty"):
            app.call("/orders/A-1", method="GET", token=source(app, [bad]))
    assert stack.tool.received == []


def test_a_sync_client_refuses_an_async_function():
    async def token():
        return "token"

    with Gate("http://127.0.0.1", token) as gate, pytest.raises(TypeError, match="AsyncGate"):
        gate.call("/refunds")


def test_a_function_that_fails_does_not_hide_that_the_call_may_have_run():
    running = httpx.MockTransport(lambda _: httpx.Response(409, headers={"Countersign-Status": "in_progress"}))
    with httpx.Client(transport=running) as http:
        result = Gate("http://127.0.0.1", ["only"].pop, http=http).call("/refunds", wait=0.2)
    assert isinstance(result, NoResult) and result.code == "in_progress"
