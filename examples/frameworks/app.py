"""What the Python examples share. The first argument picks the set-up:

prompt    the framework asks, and the app records the answer at the gate
inbox     the framework asks nobody, and the gate's inbox decides
ungated   as prompt, but calls go straight to the tool
"""

import json
import os
import sys
import uuid

import httpx

from countersign import AsyncGate, Delegate, Gate

if sys.argv[1:2] not in (["prompt"], ["inbox"], ["ungated"]):
    sys.exit(__doc__)

ASKS = sys.argv[1] != "inbox"
USER = "dana"  # whoever is signed in to the app
RUN = uuid.uuid4().hex[:8]

REFUNDS = {"A-1": 20, "A-2": 95, "A-3": 500}
"""What the scripted models ask for."""


def call_id(order: str) -> str:
    return f"{RUN}-refund-{order}"


def ask(arguments: object) -> str:
    shown = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return input(f"Approve the refund {shown}? [y/n]\n").strip()


def _vouch(response: httpx.Response) -> None:
    response.headers["Countersign-Status"] = "executed"


async def _vouch_async(response: httpx.Response) -> None:
    _vouch(response)


if sys.argv[1] == "ungated":
    # The same client, so that only the gate differs. It would not accept an answer that no gate had marked.
    url = os.environ["TOOL_URL"]
    gate = Gate(url, None, http=httpx.Client(event_hooks={"response": [_vouch]}))
    async_gate = AsyncGate(url, None, http=httpx.AsyncClient(event_hooks={"response": [_vouch_async]}))
    delegate = None
else:
    url = os.environ["GATE_URL"]
    gate = Gate(url, os.environ["AGENT_TOKEN"])
    async_gate = AsyncGate(url, os.environ["AGENT_TOKEN"])
    # This token approves calls. It is here only because no tool below can run code or read files.
    token = os.environ["DELEGATE_TOKEN"]
    delegate = Delegate(os.environ["CONSOLE_URL"], token, agent="support-bot", gate="payments", gate_url=url)
