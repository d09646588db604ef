"""Pydantic AI shows the model's arguments, and gives the tool what its validators make of them.

At the prompt, new arguments as JSON override the model's.
"""

import json
import math
from typing import Annotated

from pydantic import AfterValidator
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, ToolApproved, ToolDenied
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

import app
from app import delegate, gate


def scripted_model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """Ask for each refund, then repeat what the tool said."""
    if told := [f"{p.tool_call_id}: {p.content}" for p in messages[-1].parts if isinstance(p, ToolReturnPart)]:
        return ModelResponse([TextPart("\n".join(told))])
    refunds = (app.REFUNDS | {"A-4": 300}).items()
    return ModelResponse([ToolCallPart("refund", {"order": o, "amount": a}, app.call_id(o)) for o, a in refunds])


agent: Agent[None, str | DeferredToolRequests]
agent = Agent(FunctionModel(scripted_model), output_type=[str, DeferredToolRequests])

# The hazard: vouchers come in tens, so 95 becomes 100.
Voucher = Annotated[float, AfterValidator(lambda amount: math.ceil(amount / 10) * 10.0)]


@agent.tool(requires_approval=app.ASKS)
def refund(context: RunContext[None], order: str, amount: Voucher) -> str:
    """Refund an order."""
    arguments = {"order": order, "amount": amount}
    return gate.call("/refunds", arguments, call_id=context.tool_call_id, accept_edit=not app.ASKS).text


def decide(call: ToolCallPart) -> ToolApproved | ToolDenied:
    shown = call.args_as_dict()
    answer = app.ask(shown)
    edit = json.loads(answer) if answer.startswith("{") else None
    approved = answer == "y" or edit is not None
    if delegate:
        delegate.record("/refunds", shown, call_id=call.tool_call_id, approver=app.USER, approved=approved, edit=edit)
    return ToolApproved(override_args=edit) if approved else ToolDenied()


result = agent.run_sync("Settle today's refunds.")
while isinstance(result.output, DeferredToolRequests):
    decisions = DeferredToolResults(approvals={c.tool_call_id: decide(c) for c in result.output.approvals})
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=decisions)
print(result.output)
