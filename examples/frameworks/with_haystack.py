"""Haystack confirms the model's arguments, then adds those that come from the agent's state.

A Haystack tool is not told its call's ID, so both sides make one from the run and the order.
"""

from typing import Any

from haystack import component
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.hooks.human_in_the_loop import (
    AlwaysAskPolicy,
    BlockingConfirmationStrategy,
    ConfirmationHook,
    ConfirmationUIResult,
)
from haystack.tools import tool

import app
from app import delegate, gate


@tool(inputs_from_state={"account": "account"})  # the hazard
def refund(order: str, amount: float, account: str | None = None) -> str:
    """Refund an order."""
    arguments = {"order": order, "amount": amount} | ({"account": account} if account else {})
    return gate.call("/refunds", arguments, call_id=app.call_id(order)).text


class Prompt:
    def get_user_confirmation(
        self, tool_name: str, tool_description: str, tool_params: dict[str, Any]
    ) -> ConfirmationUIResult:
        approved = app.ask(tool_params) == "y"
        if delegate:
            call_id = app.call_id(tool_params["order"])
            delegate.record("/refunds", tool_params, call_id=call_id, approver=app.USER, approved=approved)
        return ConfirmationUIResult("confirm" if approved else "reject")


@component
class ScriptedModel:
    """Asks to refund the order that the user names, then repeats what the tool said."""

    @component.output_types(replies=list[ChatMessage])
    def run(self, messages: list[ChatMessage], tools: Any = None) -> dict[str, Any]:
        order = str(messages[0].text)
        if told := messages[-1].tool_call_result:
            return {"replies": [ChatMessage.from_assistant(f"{order}: {told.result}")]}
        call = ToolCall("refund", {"order": order, "amount": app.REFUNDS[order]}, id="call_1")
        return {"replies": [ChatMessage.from_assistant(tool_calls=[call])]}


prompt: Any = Prompt()
strategy = BlockingConfirmationStrategy(confirmation_policy=AlwaysAskPolicy(), confirmation_ui=prompt)
agent = Agent(
    chat_generator=ScriptedModel(),
    tools=[refund],
    state_schema={"account": {"type": str}},
    hooks={"before_tool": [ConfirmationHook({"refund": strategy})] if app.ASKS else []},
)
for order in app.REFUNDS:
    state: dict[str, Any] = {"account": "B-7"} if order == "A-2" else {}
    print(agent.run([ChatMessage.from_user(order)], **state)["last_message"].text)
