"""LangGraph resumes a paused node by running it again from its first line."""

from typing import Annotated, Any
from urllib.parse import quote

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

import app
from app import delegate, gate
from countersign import Executed, NotExecuted


@tool
def refund_balance(order: str, call_id: Annotated[str, InjectedToolCallId]) -> str:
    """Refund whatever is owed on an order."""
    found = gate.call(f"/orders/{quote(order, safe='')}", method="GET")
    if not isinstance(found, Executed) or found.status != 200:
        return found.text
    arguments = {"order": order, "amount": found.json()["owed"]}  # the first hazard: read anew on resume
    if app.ASKS and not interrupt({"refund": arguments, "call_id": call_id}):
        return "Rejected."
    result = gate.call("/refunds", arguments, call_id=call_id, wait=0)
    if not app.ASKS and result.code == "digest_mismatch" and result.resume_url:
        result = gate.resume(result.resume_url, wait=0)  # the amount that the inbox showed, not the new one
    if isinstance(result, NotExecuted) and result.code == "pending":
        interrupt({"question": f"Decide at {result.review_url}, then press Enter."})
    return result.text


@tool
def refund_with_receipt(order: str, amount: float, call_id: Annotated[str, InjectedToolCallId]) -> str:
    """Refund an amount, and offer a receipt."""
    arguments = {"order": order, "amount": amount}
    if app.ASKS and not interrupt({"refund": arguments, "call_id": call_id}):
        return "Rejected."
    result = gate.call("/refunds", arguments, call_id=call_id)
    interrupt({"question": "Take the receipt, then press Enter."})  # the second: resuming repeats the call
    return result.text


def answer(pause: dict[str, Any]) -> bool:
    if "question" in pause:
        input(pause["question"] + "\n")
        return True
    approved = app.ask(pause["refund"]) == "y"
    if delegate:
        delegate.record("/refunds", pause["refund"], call_id=pause["call_id"], approver=app.USER, approved=approved)
    return approved


def scripted_model(state: MessagesState) -> dict[str, Any]:
    """Ask to refund the order that the user names, then repeat what the tool said."""
    order, last = str(state["messages"][0].content), state["messages"][-1]
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(f"{order}: {last.content}")]}
    call = {"name": "refund_balance", "args": {"order": order}, "id": app.call_id(order)}
    if order == "A-5":
        call |= {"name": "refund_with_receipt", "args": {"order": order, "amount": 40}}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(MessagesState)
builder.add_node("model", scripted_model).add_node("tools", ToolNode([refund_balance, refund_with_receipt]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile(InMemorySaver())

for order in [*app.REFUNDS, "A-5"]:
    thread: RunnableConfig = {"configurable": {"thread_id": order}}
    start: Any = {"messages": [("user", order)]}
    state = graph.invoke(start, thread)
    while pauses := state.get("__interrupt__"):
        state = graph.invoke(Command(resume={pause.id: answer(pause.value) for pause in pauses}), thread)
    print(state["messages"][-1].content)
