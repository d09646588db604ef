// What the tests do as the approver, and what they see at the tool.
import assert from "node:assert/strict";
import { beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const { CONSOLE_URL, TOOL_URL, APPROVER_TOKEN } = process.env;

let before;
beforeEach(async () => {
  before = (await received(0)).length;
});

export async function received(from = before) {
  const requests = await (await fetch(`${TOOL_URL}/received`)).json();
  return requests.slice(from).map((request) => request.body);
}

export async function asApprover(route, body) {
  const headers = { Authorization: `Bearer ${APPROVER_TOKEN}`, "Content-Type": "application/json" };
  const init = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(`${CONSOLE_URL}/api/v1${route}`, init);
  assert.ok(response.ok, route);
  return response.json();
}

export async function decide(ref, more = {}) {
  const { binding } = await asApprover(`/calls/${ref}`);
  await asApprover(`/calls/${ref}/decision`, { decision: "approve", binding, ...more });
}

export async function awaitWaiting(ref, waiting) {
  const signal = AbortSignal.timeout(60_000);
  while (Boolean((await asApprover(`/calls/${ref}`)).waiting) !== waiting) await sleep(20, null, { signal });
}
