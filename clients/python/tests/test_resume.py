"""Late approvals, against a real gate that offers resume."""

import json
import threading
import time

import pytest
from person import approve_edit, decide, received

from countersign import Gate, GateError, NoResult, digest

RAW = '{"order": "A-1",  "amount": 20.00}'
EDIT = r'{"order":"caf\u00e9","amount":5}'
LONG_EDIT = json.dumps({"order": "A-1", "amount": 5, "note": "x" * 10_000})


def await_state(stack, ref, state):
    deadline = time.monotonic() + 60
    while stack.as_approver(f"/calls/{ref}")["state"] != state:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_late_approval_runs_once_by_its_url(app, stack):
    url = app.call("/refunds", RAW, wait=0).resume_url
    pending = app.gate("status", url)
    assert (pending.state, pending.runs_on_approval) == ("pending", False) and pending.ref in pending.review_url
    assert app.gate("resume", url, wait=0).code == "pending"
    decide(stack, pending.ref)
    assert (app.gate("status", url).state, received(stack)) == ("approved", [])

    result = app.gate("resume", url)
    assert (result.code, result.ref, result.edited, result.json()) == ("executed", pending.ref, False, {"done": True})
    await_state(stack, pending.ref, "responded")
    assert (app.gate("resume", url).code, app.gate("status", url).tool_status) == ("already_executed", 200)
    assert received(stack) == [RAW]


@pytest.mark.parametrize("edit", [EDIT, LONG_EDIT], ids=["short", "long"])
def test_whoever_runs_an_edit_is_told_what_ran(app, stack, edit):
    def approve(pending):
        approve_edit(stack, pending.ref, edit)

    refused = app.call("/refunds", RAW, on_pending=approve)
    status = app.gate("status", refused.resume_url)
    assert (refused.code, status.approved_sha256, received(stack)) == ("modified", digest(edit.encode()), [])
    for result in (
        app.gate("resume", refused.resume_url),
        app.call("/refunds", RAW, on_pending=approve, accept_edit=True),
        app.call("/payouts", RAW, on_pending=approve),
    ):
        assert (result.kind, result.edited, result.arguments) == ("executed", True, edit.encode())
        assert result.text == f'An approver edited the call. It ran with: {edit}\n{{"done": true}}'
    assert received(stack) == [edit] * 3


def test_a_near_twin_runs_the_approved_bytes(app, stack, call_id):
    first, twin = f'{{"order":"{call_id}","amount":1}}', f'{{"amount": 1.0, "order": "{call_id}"}}'
    ref = app.call("/refunds", first, by_arguments=True, wait=0).ref
    result = app.call("/refunds", twin, by_arguments=True, on_pending=lambda _: decide(stack, ref))
    assert (result.code, result.ref, result.edited, received(stack)) == ("executed", ref, False, [first])


def test_other_arguments_never_resume_a_call(app, stack, call_id):
    decide(stack, app.call("/refunds", RAW, call_id=call_id, wait=0).ref)
    assert app.call("/refunds", EDIT, call_id=call_id, accept_edit=True).code == "digest_mismatch"
    assert app.call("/refunds?x", RAW, call_id=call_id, accept_edit=True).code == "binding_mismatch"
    assert received(stack) == []


def test_an_edit_that_ran_on_approval_is_collected_later(app, stack, call_id):
    ref = app.call("/payouts", RAW, call_id=call_id, wait=0).ref
    approve_edit(stack, ref, EDIT)
    await_state(stack, ref, "responded")
    assert app.call("/payouts", "{}", call_id=call_id).code == "already_executed"
    result = app.call("/payouts", RAW, call_id=call_id, wait=0)
    assert (result.code, result.edited, result.arguments, received(stack)) == ("replayed", True, EDIT.encode(), [EDIT])


def test_a_cancelled_wait_does_not_stop_a_run_on_approval(stack):
    cancel = threading.Event()
    with Gate(stack.env["GATE_URL"], stack.env["AGENT_TOKEN"]) as gate:
        result = gate.call("/payouts", RAW, cancel=cancel, on_pending=lambda _: cancel.set())
        assert isinstance(result, NoResult) and "may have run or may yet" in result.text
        assert (gate.withdraw(result.resume_url).state, received(stack)) == ("revoked", [])


def test_a_withdrawn_call_never_runs(app, stack):
    pending = app.call("/refunds", RAW, wait=0)
    decide(stack, pending.ref)
    for _ in range(2):
        assert app.gate("withdraw", pending.resume_url).state == "revoked"
    assert (app.gate("resume", pending.resume_url).code, received(stack)) == ("revoked", [])

    ran = app.call("/refunds", RAW, on_pending=lambda p: decide(stack, p.ref))
    await_state(stack, ran.ref, "responded")
    with pytest.raises(GateError, match=r"too late.*already_executed"):
        app.gate("withdraw", ran.resume_url)


def test_a_call_that_cannot_be_found(app, stack, stack_without_resume, nobody):
    path = "/.countersign/calls/none/resume"
    assert app.gate("resume", stack.env["GATE_URL"] + path).code == "not_found"
    plain = stack_without_resume.env
    assert app.call("/refunds", RAW, wait=0, url=plain["GATE_URL"], token=plain["AGENT_TOKEN"]).resume_url is None
    for url, token, code in (
        (stack.env["GATE_URL"], None, "not_found"),
        (plain["GATE_URL"], plain["AGENT_TOKEN"], "bad_answer"),
        (nobody, None, "unreachable"),
    ):
        with pytest.raises(GateError) as error:
            app.gate("status", url + path, url=url, token=token)
        assert error.value.code == code
    assert received(stack) == []


def test_the_token_goes_to_no_other_origin(app, stack):
    for action in ("resume", "status", "withdraw"):
        with pytest.raises(ValueError, match="not a resume URL"):
            app.gate(action, stack.tool.url + "/.countersign/calls/r1/resume")
    assert received(stack) == []
