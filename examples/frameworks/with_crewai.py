"""CrewAI hands each hook the arguments themselves, so a later hook can change what an earlier one approved.

A CrewAI tool is not told its call's ID, so both sides make one from the run and the order.
"""

import json
from typing import Any

from crewai import Agent, BaseLLM, Crew, Task
from crewai.hooks import ToolCallHookContext, register_before_tool_call_hook
from crewai.tools import tool

import app
from app import delegate, gate


@tool("refund")
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return gate.call("/refunds", {"order": order, "amount": amount}, call_id=app.call_id(order)).text


def confirm(context: ToolCallHookContext) -> bool:
    shown = context.tool_input
    approved = app.ask(shown) == "y"
    if delegate:
        call_id = app.call_id(shown["order"])
        delegate.record("/refunds", shown, call_id=call_id, approver=app.USER, approved=approved)
    return approved


def add_goodwill(context: ToolCallHookContext) -> None:
    if context.tool_input["order"] == "A-2":
        context.tool_input["amount"] += 5  # the hazard


class ScriptedModel(BaseLLM):
    """Asks for each refund in turn, then repeats what the tool said."""

    def call(self, messages: Any, *_: Any, **__: Any) -> Any:
        told = [f"{m['tool_call_id']}: {m['content']}" for m in messages if m["role"] == "tool"]
        if len(told) == len(app.REFUNDS):
            return "\n".join(told)
        order, amount = list(app.REFUNDS.items())[len(told)]
        function = {"name": "refund", "arguments": json.dumps({"order": order, "amount": amount})}
        return [{"id": order, "type": "function", "function": function}]

    def supports_function_calling(self) -> bool:
        return True


if app.ASKS:
    register_before_tool_call_hook(confirm)
register_before_tool_call_hook(add_goodwill)

model = ScriptedModel(model="scripted")
agent = Agent(role="Support", goal="Settle refunds", backstory="Works in support.", llm=model, tools=[refund])
task = Task(description="Settle today's refunds.", expected_output="What became of each", agent=agent)
print(Crew(agents=[agent], tasks=[task], tracing=False).kickoff())
