// A function for the token, against a real gate. Run under examples/stack.py.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Delegate, Gate } from "../src/index.ts";

const { GATE_URL, CONSOLE_URL, AGENT_TOKEN, DELEGATE_TOKEN } = process.env;

test("the token is asked for again at a retry", async () => {
  const tokens = [`${AGENT_TOKEN}\n`, "one-that-the-gate-does-not-know"];
  const result = await new Gate(GATE_URL, async () => tokens.shift()).call("/refunds", '{"amount":21}', { wait: 60 });
  assert.deepEqual([result.code, tokens], ["unauthenticated", []]);
});

test("a delegate asks for each decision", async () => {
  const tokens = [DELEGATE_TOKEN, "one-that-the-gate-does-not-know"];
  const scope = { agent: "support-bot", gate: "payments", gateUrl: GATE_URL };
  const delegate = new Delegate(CONSOLE_URL, () => tokens.shift(), scope);
  const decision = { callId: crypto.randomUUID(), approver: "dana", approved: true };
  assert.equal((await delegate.record("/refunds", '{"amount":22}', decision)).state, "approved");
  await assert.rejects(delegate.record("/refunds", '{"amount":22}', decision), { code: "unauthenticated" });
});

test("a function that fails or hangs sends nothing", async () => {
  const call = (token, options) => new Gate(GATE_URL, token, { fetch: () => assert.fail() }).call("/refunds", "{}", options);
  await assert.rejects(call(() => Promise.reject(new RangeError())), RangeError);
  await assert.rejects(call(() => undefined), /the token is empty/);
  const controller = new AbortController();
  await assert.rejects(call(() => new Promise(() => controller.abort()), { signal: controller.signal }), { name: "AbortError" });
});

test("a function that fails does not hide that the call may have run", async () => {
  const tokens = ["only"];
  const fetch = async () => new Response("{}", { headers: { "Countersign-Status": "in_progress" } });
  const result = await new Gate(GATE_URL, () => tokens.shift(), { fetch }).call("/refunds", "{}", { wait: 0.2 });
  assert.deepEqual([result.kind, result.code], ["no_result", "in_progress"]);
});
