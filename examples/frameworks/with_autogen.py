"""AutoGen, with no approval feature of its own in use: the gate's inbox decides, after the turn has ended."""

import asyncio
import json

from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient

import app
from app import async_gate as gate


async def refund(order: str, amount: float) -> str:
    """Refund an order."""
    # A function tool is not told its call's ID, and a later turn would have another.
    result = await gate.call("/refunds", {"order": order, "amount": amount}, by_arguments=True, wait=0)
    return f"{order}: {result.text}"


def scripted_model() -> ReplayChatCompletionClient:
    refunds = app.REFUNDS.items()
    calls = [FunctionCall(o, json.dumps({"order": o, "amount": a}), "refund") for o, a in refunds]
    turn = CreateResult(finish_reason="function_calls", content=calls, usage=RequestUsage(0, 0), cached=False)
    info = ModelInfo(function_calling=True, vision=False, json_output=False, structured_output=False, family="")
    return ReplayChatCompletionClient([turn], model_info=info)


async def turn() -> str:
    agent = AssistantAgent("support", scripted_model(), tools=[refund])
    return (await agent.run(task="Settle today's refunds.")).messages[-1].to_text()


async def main() -> None:
    print(said := await turn())
    if "(pending)" in said:
        await asyncio.to_thread(input, "Decide in the inbox, then press Enter.\n")
        print(await turn())


asyncio.run(main())
