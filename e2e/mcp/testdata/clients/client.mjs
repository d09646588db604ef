// Drives the official TypeScript client for the tests in e2e/mcp.
//
// Usage: client.mjs DIR MAJOR URL, where DIR holds node_modules. Each line of
// input is a tool call, or "cancel" for the call under way. Each call's end is
// one line of output.
import { createRequire } from "node:module";
import process from "node:process";
import { createInterface } from "node:readline";

const [dir, major, url] = process.argv.slice(2);
const load = createRequire(`${dir}/`);
const { Client, StreamableHTTPClientTransport } =
  major === "1"
    ? {
        ...load("@modelcontextprotocol/sdk/client/index.js"),
        ...load("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      }
    : load("@modelcontextprotocol/client");

const say = (end) => process.stdout.write(`${JSON.stringify(end)}\n`);

const client = new Client({ name: "test", version: "1" }, major === "1" ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
await client.listTools();
say({});

let controller;
for await (const line of createInterface({ input: process.stdin })) {
  if (line === "cancel") {
    controller.abort();
    continue;
  }
  controller = new AbortController();
  const { watched, ...params } = JSON.parse(line);
  const onprogress = watched ? ({ message }) => say({ progress: message }) : undefined;
  const options = { signal: controller.signal, onprogress };
  (major === "1" ? client.callTool(params, undefined, options) : client.callTool(params, options)).then(
    (result) => say({ is_error: result.isError, text: result.content.map((item) => item.text).join("\n") }),
    (error) => say({ error: String(error) }),
  );
}
await client.close();
