"""The client against a real gate, and a tool that keeps what it receives."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import httpx
import pytest
from person import approve_edit, await_waiting, decide, received

from countersign import AsyncGate, ConsoleError, Executed, Field, Gate, NoResult, NotExecuted, binding, digest

RAW = '{"order": "A-1",  "amount": 20.00}'
EDIT = '{"order":"A-1","amount":5}'


@pytest.fixture(params=["_stack", "stack_without_resume"], ids=["resume", "no resume"])
def stack(request):
    stack = request.getfixturevalue(request.param)
    stack.tool.received.clear()
    return stack


def test_a_read_only_call_needs_no_approval(app):
    result = app.call("/orders/A-1", method="GET")
    assert (result.code, result.status, result.json()) == ("forwarded", 200, {"order": "A-1", "owed": 20})


def test_a_held_call_runs_once_with_the_exact_bytes(app, stack, call_id):
    pending = Queue()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(app.call, "/refunds", RAW, call_id=call_id, wait=60, on_pending=pending.put)
        told = pending.get(timeout=60)
        await_waiting(stack, told.ref)
        assert received(stack) == []
        decide(stack, told.ref)
    result = waiting.result()
    assert isinstance(result, Executed) and result.ref == told.ref and told.ref in told.review_url

    again = app.call("/refunds", RAW, call_id=call_id)
    assert isinstance(again, NoResult) and (again.code, again.tool_status) == ("already_executed", 200)
    assert received(stack) == [RAW] and pending.empty()


def test_a_call_can_be_taken_up_after_its_deadline(app, stack):
    result = app.call("/refunds", RAW, wait=0.2)
    assert isinstance(result, NotExecuted) and result.code == "pending"
    decide(stack, result.ref)
    assert received(stack) == []
    assert app.call("/refunds", RAW, call_id=result.call_id).code == "executed"
    assert received(stack) == [RAW]


def test_refusals_have_text_for_the_model(app, stack):
    rejected = app.call("/refunds", RAW, on_pending=lambda p: decide(stack, p.ref, "reject", reason="Ask Omar"))
    denied = app.call("/refunds", {"order": "A-1", "amount": 10001})
    assert (rejected.code, rejected.reason, denied.code) == ("rejected", "Ask Omar", "denied")
    assert "Ask Omar" in rejected.text and "Over the refund limit" in denied.text
    assert app.call("/refunds", RAW, token="not-a-token-of-this-gate").code == "unauthenticated"
    assert received(stack) == []


def test_an_edit_is_sent_only_when_told(app, stack, call_id):
    result = app.call("/refunds", RAW, call_id=call_id, on_pending=lambda p: approve_edit(stack, p.ref, EDIT))
    assert (result.code, result.approved_arguments, received(stack)) == ("modified", EDIT.encode(), [])
    result = app.call("/refunds", RAW, call_id=call_id, accept_edit=True)
    assert (result.edited, result.arguments, received(stack)) == (True, EDIT.encode(), [EDIT])
    assert EDIT in result.text


def test_a_declined_call_keeps_its_approval(app, stack, call_id):
    body = f'{{"order":"{call_id}"}}'
    result = app.call("/busy", body, call_id=call_id, on_pending=lambda pending: decide(stack, pending.ref))
    assert (result.code, result.status, result.json(), received(stack)) == ("declined", 429, {"error": "slow down"}, [])
    assert "did nothing" in result.text
    assert (app.call("/busy", body, call_id=call_id, wait=0).code, received(stack)) == ("executed", [body])


def test_a_wait_gets_the_reply_to_a_run_on_approval(app, stack):
    told = []
    result = app.call("/payouts", RAW, on_pending=lambda pending: (told.append(pending), decide(stack, pending.ref)))
    assert told[0].runs_on_approval
    assert (result.kind, result.json(), result.edited, received(stack)) == ("executed", {"done": True}, False, [RAW])


def test_a_call_without_an_id_joins_the_one_with_its_arguments(app, stack, call_id):
    first = app.call("/refunds", {"order": call_id, "amount": 1}, by_arguments=True, wait=0)
    decide(stack, first.ref)
    again = app.call("/refunds", {"amount": 1, "order": call_id}, by_arguments=True, wait=0)
    assert (again.code, again.ref, again.call_id, len(received(stack))) == ("executed", first.ref, "", 1)
    with pytest.raises(ValueError, match="not both"):
        app.call("/refunds", RAW, by_arguments=True, call_id=call_id)


def test_an_unknown_outcome_is_never_tried_again(app, stack):
    result = app.call("/hang-up", RAW, on_pending=lambda pending: decide(stack, pending.ref))
    assert isinstance(result, NoResult) and result.code == "outcome_unknown"
    assert received(stack) == [RAW]


def test_a_url_that_leads_past_the_gate_is_not_success(app, stack):
    result = app.call("/refunds", RAW, url=stack.tool.url)
    assert result.code == "outcome_unknown" and "without Countersign-Status" in result.text
    assert received(stack) == [RAW]


def test_a_redirect_is_the_tools_answer(stack):
    with httpx.Client(follow_redirects=True) as http:
        gate = Gate(stack.env["GATE_URL"], stack.env["AGENT_TOKEN"], http=http)
        assert gate.call("/redirect", RAW, on_pending=lambda pending: decide(stack, pending.ref)).status == 307
    assert received(stack) == [RAW]


def test_a_gate_or_console_that_is_down(app, nobody, call_id):
    result = app.call("/refunds", RAW, url=nobody)
    assert isinstance(result, NotExecuted) and result.code == "unreachable"
    with pytest.raises(ConsoleError, match="unreachable"):
        app.record("/refunds", RAW, call_id=call_id, url=nobody)


def test_a_wait_outlasts_a_restart(app, stack):
    pending = Queue()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(app.call, "/refunds", RAW, wait=120, on_pending=pending.put)
        ref = pending.get(timeout=60).ref
        await_waiting(stack, ref)
        stack.stop_gate()
        stack.start_gate()
        decide(stack, ref)
    assert (waiting.result().code, received(stack)) == ("executed", [RAW])


def test_a_cancelled_wait_spends_nothing(stack):
    cancel, holds = threading.Event(), []

    def cancel_on_the_second(request):
        holds.append(request.headers["Prefer"])
        if len(holds) == 2:
            cancel.set()

    with httpx.Client(event_hooks={"request": [cancel_on_the_second]}) as http:
        result = Gate(stack.env["GATE_URL"], stack.env["AGENT_TOKEN"], http=http).call("/refunds", RAW, cancel=cancel)
    assert holds == ["wait=0", "wait=0"]
    assert result.code == "cancelled"
    decide(stack, result.ref)
    assert (stack.as_approver(f"/calls/{result.ref}")["state"], received(stack)) == ("approved", [])


def test_a_cancelled_task_spends_nothing(stack):
    async def cancel_while_held():
        pending = asyncio.Queue()
        async with AsyncGate(stack.env["GATE_URL"], stack.env["AGENT_TOKEN"]) as gate:
            task = asyncio.create_task(gate.call("/refunds", RAW, on_pending=pending.put_nowait))
            ref = (await pending.get()).ref
            await asyncio.to_thread(await_waiting, stack, ref)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(await_waiting, stack, ref, False)
        return ref

    ref = asyncio.run(cancel_while_held())
    decide(stack, ref)
    assert (stack.as_approver(f"/calls/{ref}")["state"], received(stack)) == ("approved", [])


def test_an_apps_approval_covers_what_was_shown_and_no_more(app, stack, call_id):
    recorded = app.record("/refunds", {"order": "A-1", "amount": 20}, call_id=call_id)
    assert app.record("/refunds", {"order": "A-1", "amount": 20}, call_id=call_id) == recorded
    assert (recorded.state, recorded.sha256) == ("approved", digest(b'{"amount":20,"order":"A-1"}'))
    assert recorded.binding == binding(
        agent="support-bot",
        gate="payments",
        method="POST",
        host=stack.env["GATE_URL"].removeprefix("http://"),
        path="/refunds",
        sha256=recorded.sha256,
        fields=[Field("header", "content-type", "application/json")],
    )
    [vote] = stack.as_approver(f"/calls/{recorded.ref}")["votes"]
    assert (vote["approver"], vote["delegate"]) == ("dana", "support-app")

    assert app.call("/refunds", {"order": "A-1", "amount": 21}, call_id=call_id).code == "digest_mismatch"
    assert app.call("/refunds?x", {"order": "A-1", "amount": 20}, call_id=call_id).code == "binding_mismatch"
    assert received(stack) == []
    assert app.call("/refunds", {"amount": 20.0, "order": "A-1"}, call_id=call_id, wait=0).code == "executed"
    assert received(stack) == ['{"amount":20,"order":"A-1"}']


@pytest.mark.parametrize(
    ("path", "body", "options"),
    [
        ("/orders/A-1", None, {"method": "delete"}),
        ("/notes/é [a]|b%2Fc?q=é 'x'&y=%20+", RAW, {}),
        ("/notes", b"\xff\x00", {"content_type": "application/octet-stream", "headers": {"If-Match": '"7"'}}),
    ],
)
def test_both_sides_name_the_same_request(app, stack, call_id, path, body, options):
    app.record(path, body, call_id=call_id, **options)
    assert app.call(path, body, call_id=call_id, wait=0, **options).code == "executed"
    assert len(received(stack)) == 1


def test_an_apps_rejection_holds(app, stack, call_id):
    assert app.record("/refunds", RAW, call_id=call_id, approved=False, reason="No").state == "rejected"
    with pytest.raises(ConsoleError) as refusal:
        app.record("/refunds", RAW, call_id=call_id)
    result = app.call("/refunds", RAW, call_id=call_id)
    assert (refusal.value.status, result.code, result.reason, received(stack)) == (409, "rejected", "No", [])


def test_an_apps_edit_replaces_what_was_proposed(app, stack, call_id):
    assert app.record("/refunds", RAW, call_id=call_id, edit=EDIT).sha256 == digest(EDIT.encode())
    assert app.call("/refunds", RAW, call_id=call_id).approved_arguments == EDIT.encode()
    assert (app.call("/refunds", EDIT, call_id=call_id).code, received(stack)) == ("executed", [EDIT])


def test_an_agent_cannot_approve(app, stack, call_id):
    with pytest.raises(ConsoleError) as refusal:
        app.record("/refunds", RAW, call_id=call_id, token=stack.env["AGENT_TOKEN"])
    assert refusal.value.status == 403
    assert (app.call("/refunds", RAW, call_id=call_id, wait=0).code, received(stack)) == ("pending", [])


def test_mistakes_raise_before_anything_is_sent(app, stack, call_id):
    for path in ("refunds", "/orders/../refunds", "/orders/%2E%2e/refunds", "/refunds#x", "/a\\b", "/a\nb"):
        with pytest.raises(ValueError, match="the path"):
            app.call(path, RAW, url=stack.tool.url)
    for options in ({"call_id": "a b"}, {"call_id": ""}, {"wait": -1}, {"headers": {"content-type": "a/b"}}):
        with pytest.raises(ValueError):
            app.call("/refunds", RAW, url=stack.tool.url, **options)
    with pytest.raises(ValueError, match="the token") as error:
        app.call("/refunds", RAW, token="se\ncret")
    assert "cret" not in str(error.value)
    with pytest.raises(TypeError):
        app.record("/refunds", RAW, call_id=call_id, approved="no")
    assert received(stack) == []
