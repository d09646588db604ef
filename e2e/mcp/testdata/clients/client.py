"""Drives the official Python client, version 1 or 2, for the tests in e2e/mcp.

Usage: client.py URL. Each line of input is a tool call, or "cancel" for the
call under way. Each call's end is one line of output.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from importlib.metadata import version

import mcp
from mcp.client.streamable_http import streamable_http_client

OLD = version("mcp").startswith("1.")


async def connect(stack, url):
    if not OLD:
        return await stack.enter_async_context(mcp.Client(url))
    read, write, _ = await stack.enter_async_context(streamable_http_client(url))
    session = await stack.enter_async_context(mcp.ClientSession(read, write))
    await session.initialize()
    return session


async def on_progress(_progress, _total, message):
    print(json.dumps({"progress": message}), flush=True)


async def call(client, command):
    try:
        watcher = on_progress if command["watched"] else None
        result = await client.call_tool(command["name"], command["arguments"], progress_callback=watcher)
        result = result.model_dump(by_alias=True)
        end = {"is_error": result["isError"], "text": "\n".join(item["text"] for item in result["content"])}
    except (Exception, asyncio.CancelledError) as error:
        end = {"error": repr(error)}
    print(json.dumps(end), flush=True)


async def tell_of_cancellation(session):
    """Version 1 leaves this to its caller, and keeps the request open."""
    params = mcp.types.CancelledNotificationParams(requestId=session._request_id - 1)
    await session.send_notification(mcp.types.ClientNotification(mcp.types.CancelledNotification(params=params)))


async def main(url):
    async with AsyncExitStack() as stack:
        client = await connect(stack, url)
        await client.list_tools()
        print("{}", flush=True)
        task = None
        while line := await asyncio.to_thread(sys.stdin.readline):
            if line.strip() == "cancel":
                task.cancel()
                if OLD:
                    await tell_of_cancellation(client)
            else:
                task = asyncio.create_task(call(client, json.loads(line)))


asyncio.run(main(*sys.argv[1:]))
