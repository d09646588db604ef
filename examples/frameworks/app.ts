// What the TypeScript examples share. The first argument picks the set-up, as in app.py.
import { createInterface } from "node:readline";
import { Delegate, Gate } from "@countersign/client";

const setup = process.argv[2] ?? "";
if (!["prompt", "inbox", "ungated"].includes(setup)) throw new Error("name a set-up: prompt, inbox or ungated");

export const asks = setup !== "inbox";
export const user = "dana"; // whoever is signed in to the app
export const run = crypto.randomUUID().slice(0, 8);

export function callId(order: string): string {
  return `${run}-refund-${order}`;
}

export async function ask(shown: string): Promise<string> {
  console.log(`Approve the refund ${shown}? [y/n]`);
  const lines = createInterface(process.stdin);
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return String(value).trim();
}

function env(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run this under examples/stack.py`);
  return value;
}

// Ungated, the client is the same, so that only the gate differs. It would not accept an answer that no gate had marked.
async function vouch(...request: Parameters<typeof fetch>): Promise<Response> {
  const { body, status } = await fetch(...request);
  return new Response(body, { status, headers: { "Countersign-Status": "executed" } });
}

export const gate =
  setup === "ungated"
    ? new Gate(env("TOOL_URL"), null, { fetch: vouch })
    : new Gate(env("GATE_URL"), env("AGENT_TOKEN"));

// This token approves calls. It is here only because no tool in the examples can run code or read files.
const scope = { agent: "support-bot", gate: "payments", gateUrl: env("GATE_URL") };
export const delegate = setup === "ungated" ? null : new Delegate(env("CONSOLE_URL"), env("DELEGATE_TOKEN"), scope);
