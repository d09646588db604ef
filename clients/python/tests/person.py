"""What the tests do as the approver, and what they see at the tool."""

import base64
import time


def received(stack):
    return [request["body"] for request in stack.tool.received]


def decide(stack, ref, decision="approve", **more):
    shown = stack.as_approver(f"/calls/{ref}")
    stack.as_approver(f"/calls/{ref}/decision", {"decision": decision, "binding": shown["binding"], **more})


def await_waiting(stack, ref, waiting=True):
    deadline = time.monotonic() + 60
    while stack.as_approver(f"/calls/{ref}").get("waiting", False) != waiting:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def approve_edit(stack, ref, edit):
    decide(stack, ref, body_base64=base64.b64encode(edit.encode()).decode())
