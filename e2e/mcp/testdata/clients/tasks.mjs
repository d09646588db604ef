// Drives the official client of the tasks extension, as client.mjs does the plain one.
//
// Usage: tasks.mjs DIR URL. Once a call has its first answer, the kind of that is a line of progress.
import process from "node:process";
import { createInterface } from "node:readline";
import { URL } from "node:url";

const [dir, url] = process.argv.slice(2);
const load = (path) => import(`${dir}/node_modules/@modelcontextprotocol/${path}`);
const { Client, StreamableHTTPClientTransport } = await load("client/dist/index.mjs");
const { createTaskSessionFromClient, resultFromTaskOutcome } = await load("ext-tasks/dist/client/index.js");

const say = (end) => process.stdout.write(`${JSON.stringify(end)}\n`);
const protocolVersion = "2026-07-28";
const clientInfo = { name: "test", version: "1" };

// The library leaves the transport of task requests to its host.
let id = 0;
async function rawDispatch({ method, params }, options) {
  const headers = {
    "Content-Type": "application/json",
    Accept: "application/json, text/event-stream",
    "Mcp-Protocol-Version": protocolVersion,
    "Mcp-Method": method,
    "Mcp-Name": params.taskId ?? params.name,
  };
  const body = JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params });
  const { result, error } = await (await fetch(url, { method: "POST", headers, body, signal: options?.signal })).json();
  return error ? { kind: "error", error } : { kind: "result", result };
}

const client = new Client(clientInfo, { versionNegotiation: { mode: "auto" } });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
const v2RequestFraming = { protocolVersion, clientInfo, clientCapabilities: {} };
const session = createTaskSessionFromClient(client, { endpointId: "gate", rawDispatch, v2RequestFraming });
say({});

let execution;
for await (const line of createInterface({ input: process.stdin })) {
  if (line === "cancel") {
    await execution.cancel();
    continue;
  }
  const call = JSON.parse(line);
  execution = await session.callTool(call.name, call.arguments);
  say({ progress: execution.kind });
  execution
    .settle()
    .then(({ outcome }) => resultFromTaskOutcome(outcome))
    .then(
      (result) => say({ is_error: result.isError, text: result.content[0].text }),
      (error) => say({ error: String(error) }),
    );
}
await client.close();
