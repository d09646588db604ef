"""The OpenAI Agents SDK keeps the model's argument string, so that string is what is approved and sent.

After the set-up, `save FILE` stops once the person has answered, and `resume FILE...` goes on from there.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agents import Agent, Model, ModelResponse, Runner, RunState, Usage, function_tool, set_tracing_disabled
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

import app
from app import async_gate as gate
from app import delegate


@function_tool
async def get_order(order: str) -> str:
    """Look up an order."""
    return (await gate.call(f"/orders/{quote(order, safe='')}", method="GET")).text


@function_tool(needs_approval=app.ASKS)
async def refund(context: ToolContext[Any], order: str, amount: float) -> str:
    """Refund an order."""
    return (await gate.call("/refunds", context.tool_arguments, call_id=context.tool_call_id)).text


def decide(state: RunState[Any]) -> None:
    for item in state.get_interruptions():
        call = item.raw_item
        assert isinstance(call, ResponseFunctionToolCall)
        approved = app.ask(call.arguments) == "y"
        if delegate:
            delegate.record("/refunds", call.arguments, call_id=call.call_id, approver=app.USER, approved=approved)
        if approved:
            state.approve(item)
        else:
            state.reject(item)


async def main(command: str = "", *files: str) -> None:
    agent = Agent(name="Support", model=ScriptedModel(), tools=[get_order, refund])
    if command == "resume":
        for file in files:
            state = await RunState.from_string(agent, Path(file).read_text())
            print((await Runner.run(agent, state)).final_output)
        return

    result = await Runner.run(agent, "Settle today's refunds.")
    while result.interruptions:
        state = result.to_state()
        decide(state)
        if command == "save":
            Path(files[0]).write_text(state.to_string())
            return
        result = await Runner.run(agent, state)
    print(result.final_output)


class ScriptedModel(Model):
    """Calls three tools, then repeats what it was told."""

    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> ModelResponse:
        told = [f"{i['call_id']}: {i['output']}" for i in input if i.get("type") == "function_call_output"]
        calls = [
            ("get_order", f"{app.RUN}-look", '{"order": "A-1"}'),
            ("refund", app.call_id("A-1"), '{"order": "A-1",  "amount": 20.00}'),
            ("refund", app.call_id("A-3"), '{"order": "A-3",  "amount": 500.00}'),
        ]
        output: list[Any] = [
            ResponseFunctionToolCall(type="function_call", name=name, call_id=call_id, arguments=arguments)
            for name, call_id, arguments in calls
        ]
        if told:
            text = ResponseOutputText(type="output_text", text="\n".join(told), annotations=[])
            output = [
                ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
            ]
        return ModelResponse(output=output, usage=Usage(), response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("this example does not stream")


set_tracing_disabled(True)
asyncio.run(main(*sys.argv[2:]))
