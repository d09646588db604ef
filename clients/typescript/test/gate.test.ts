// The client against a real gate, and a tool that keeps what it receives. Run under examples/stack.py,
// with resume and without.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { beforeEach, test } from "node:test";
import { binding, Delegate, digest, encode, Gate } from "../src/index.ts";
import { asApprover, awaitWaiting, decide, received } from "./person.ts";

const { GATE_URL, CONSOLE_URL, TOOL_URL, AGENT_TOKEN, DELEGATE_TOKEN } = process.env;
const scope = { agent: "support-bot", gate: "payments", gateUrl: GATE_URL };
const gate = new Gate(GATE_URL, AGENT_TOKEN);
const delegate = new Delegate(CONSOLE_URL, DELEGATE_TOKEN, scope);

const raw = '{"order": "A-1",  "amount": 20.00}';
const edit = '{"order":"A-1","amount":5}';

let callId, approval;
beforeEach(() => {
  callId = crypto.randomUUID();
  approval = { callId, approver: "dana", approved: true };
});

/** Starts a call, and returns once the gate is holding it. */
async function held(path, options = {}, client = gate) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const result = client.call(path, raw, { callId, wait: 60, onPending: resolve, ...options });
  result.then(reject, reject);
  const pending = await promise;
  await awaitWaiting(pending.ref, true);
  return { ...pending, result };
}

test("a read-only call needs no approval", async () => {
  const result = await gate.call("/orders/A-1", null, { method: "GET" });
  assert.deepEqual([result.code, result.status, result.json()], ["forwarded", 200, { order: "A-1", owed: 20 }]);
});

test("a held call runs once with the exact bytes", async () => {
  const { ref, reviewUrl, result } = await held("/refunds");
  assert.ok(reviewUrl.includes(ref));
  assert.deepEqual(await received(), []);
  await decide(ref);
  assert.equal((await result).kind, "executed");
  const again = await gate.call("/refunds", raw, { callId });
  assert.deepEqual([again.kind, again.code, again.toolStatus], ["no_result", "already_executed", 200]);
  assert.deepEqual(await received(), [raw]);
});

test("a call can be taken up after its deadline", async () => {
  const result = await gate.call("/refunds", raw, { wait: 0.2 });
  assert.deepEqual([result.kind, result.code], ["not_executed", "pending"]);
  await decide(result.ref);
  assert.deepEqual(await received(), []);
  assert.equal((await gate.call("/refunds", raw, { callId: result.callId })).code, "executed");
});

test("refusals have text for the model", async () => {
  const { ref, result } = await held("/refunds");
  await decide(ref, { decision: "reject", reason: "Ask Omar" });
  assert.match((await result).text, /^Not executed \(rejected\).*Ask Omar/);
  assert.match((await gate.call("/refunds", { amount: 10001 })).text, /\(denied\).*Over the refund limit/);
  assert.deepEqual(await received(), []);
});

test("an edit is sent only when told", async () => {
  const { ref, result } = await held("/refunds");
  await decide(ref, { body_base64: btoa(edit) });
  assert.deepEqual([(await result).approvedArguments, await received()], [encode(edit), []]);
  const ran = await gate.call("/refunds", raw, { callId, acceptEdit: true });
  assert.deepEqual([ran.edited, ran.arguments, await received()], [true, encode(edit), [edit]]);
});

test("a declined call keeps its approval", async () => {
  const body = `{"order":"${callId}"}`;
  await delegate.record("/busy", body, approval);
  const result = await gate.call("/busy", body, { callId });
  assert.deepEqual([result.code, result.status, result.json(), await received()], ["declined", 429, { error: "slow down" }, []]);
  assert.deepEqual([(await gate.call("/busy", body, { callId, wait: 0 })).code, await received()], ["executed", [body]]);
});

test("a wait gets the reply to a run on approval", async () => {
  const { ref, runsOnApproval, result } = await held("/payouts");
  await decide(ref);
  assert.deepEqual([runsOnApproval, (await result).json(), await received()], [true, { done: true }, [raw]]);
});

test("a call without an ID joins the one with its arguments", async () => {
  const options = { byArguments: true, wait: 0 };
  const { ref } = await gate.call("/refunds", { order: callId, amount: 1 }, options);
  await decide(ref);
  const again = await gate.call("/refunds", { amount: 1, order: callId }, options);
  assert.deepEqual([again.code, again.ref, again.callId, (await received()).length], ["executed", ref, "", 1]);
  await assert.rejects(gate.call("/refunds", raw, { ...options, callId }), /not both/);
});

test("an unknown outcome is never tried again", async () => {
  const { ref, result } = await held("/hang-up");
  await decide(ref);
  const { kind, code } = await result;
  assert.deepEqual([kind, code, await received()], ["no_result", "outcome_unknown", [raw]]);
});

test("an answer lost on the way back is settled by the gate", async () => {
  async function lossy(url, init) {
    const response = await fetch(url, init);
    if (!response.ok) return response;
    await response.text();
    throw new TypeError("fetch failed");
  }
  const { ref, result } = await held("/refunds", {}, new Gate(GATE_URL, AGENT_TOKEN, { fetch: lossy }));
  await decide(ref);
  assert.deepEqual([(await result).code, await received()], ["already_executed", [raw]]);
});

test("a URL that leads past the gate is not success", async () => {
  const result = await new Gate(TOOL_URL, null).call("/refunds", raw);
  assert.deepEqual([result.code, await received()], ["outcome_unknown", [raw]]);
});

test("a redirect is the tool's answer", async () => {
  await delegate.record("/redirect", raw, approval);
  assert.deepEqual([(await gate.call("/redirect", raw, { callId })).status, await received()], [307, [raw]]);
});

test("a gate or console that is down", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  await once(server.close(), "close");
  const result = await new Gate(url, null).call("/refunds", raw);
  assert.deepEqual([result.kind, result.code], ["not_executed", "unreachable"]);
  await assert.rejects(new Delegate(url, "unused", scope).record("/refunds", raw, approval), { code: "unreachable" });
});

test("an aborted wait spends nothing", async () => {
  const controller = new AbortController();
  const { ref, result } = await held("/refunds", { signal: controller.signal });
  controller.abort();
  await assert.rejects(result, { name: "AbortError" });
  await awaitWaiting(ref, false);
  await decide(ref);
  assert.deepEqual([(await asApprover(`/calls/${ref}`)).state, await received()], ["approved", []]);
});

test("an app's approval covers what was shown and no more", async () => {
  const recorded = await delegate.record("/refunds", { order: "A-1", amount: 20 }, approval);
  const sha256 = await digest(encode('{"amount":20,"order":"A-1"}'));
  const fields = [{ namespace: "header", name: "content-type", value: "application/json" }];
  const request = { ...scope, method: "POST", host: new URL(GATE_URL).host, path: "/refunds", sha256, fields };
  assert.deepEqual(recorded, { ref: recorded.ref, state: "approved", sha256, binding: await binding(request) });

  assert.equal((await gate.call("/refunds", { order: "A-1", amount: 21 }, { callId })).code, "digest_mismatch");
  assert.deepEqual(await received(), []);
  assert.equal((await gate.call("/refunds", { amount: 20, order: "A-1" }, { callId, wait: 0 })).code, "executed");
});

for (const [path, body, options] of [
  ["/orders/A-1", null, { method: "delete" }],
  ["/notes/é [a]|b%2Fc?q=é 'x'&y=%20+", raw, {}],
  ["/notes", Uint8Array.of(255, 0), { contentType: "application/octet-stream", headers: { "If-Match": '"7"' } }],
]) {
  test(`both sides name the same request: ${path}`, async () => {
    await delegate.record(path, body, { ...approval, ...options });
    assert.equal((await gate.call(path, body, { callId, wait: 0, ...options })).code, "executed");
    assert.equal((await received()).length, 1);
  });
}

test("an app's rejection holds", async () => {
  await delegate.record("/refunds", raw, { ...approval, approved: false, reason: "No" });
  await assert.rejects(delegate.record("/refunds", raw, approval), { name: "ConsoleError", status: 409 });
  const { code, reason } = await gate.call("/refunds", raw, { callId });
  assert.deepEqual([code, reason, await received()], ["rejected", "No", []]);
});

test("an app's edit replaces what was proposed", async () => {
  await delegate.record("/refunds", raw, { ...approval, edit });
  assert.equal((await gate.call("/refunds", raw, { callId })).code, "modified");
  assert.deepEqual([(await gate.call("/refunds", edit, { callId })).code, await received()], ["executed", [edit]]);
});

test("an agent cannot approve", async () => {
  await assert.rejects(new Delegate(CONSOLE_URL, AGENT_TOKEN, scope).record("/refunds", raw, approval), { status: 403 });
  assert.deepEqual([(await gate.call("/refunds", raw, { callId, wait: 0 })).code, await received()], ["pending", []]);
});

test("mistakes throw before anything is sent", async () => {
  const direct = new Gate(TOOL_URL, null);
  for (const path of ["refunds", "/orders/../refunds", "/orders/%2E%2e/refunds", "/refunds#x", "/a\\b", "/a\nb"]) {
    await assert.rejects(direct.call(path, raw), /the path/);
  }
  for (const options of [{ callId: "a b" }, { wait: -1 }, { method: "GET" }, { headers: { "content-type": "a/b" } }]) {
    await assert.rejects(direct.call("/refunds", raw, options));
  }
  assert.throws(() => new Gate(GATE_URL, undefined), /the token/);
  await assert.rejects(delegate.record("/refunds", raw, { ...approval, approved: "no" }), TypeError);
  assert.deepEqual(await received(), []);
});
