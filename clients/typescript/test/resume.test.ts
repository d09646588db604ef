// Late approvals, against a real gate that offers resume. Run under examples/stack.py.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { digest, encode, Gate } from "../src/index.ts";
import { asApprover, awaitWaiting, decide, received } from "./person.ts";

const { GATE_URL, TOOL_URL, AGENT_TOKEN } = process.env;
const gate = new Gate(GATE_URL, AGENT_TOKEN);

const raw = '{"order": "A-1",  "amount": 20.00}';
const edits = {
  short: String.raw`{"order":"caf\u00e9","amount":5}`,
  long: JSON.stringify({ order: "A-1", amount: 5, note: "x".repeat(10_000) }),
};

async function awaitState(ref, state) {
  const signal = AbortSignal.timeout(60_000);
  while ((await asApprover(`/calls/${ref}`)).state !== state) await sleep(20, null, { signal });
}

/** Makes a call, and approves it once the gate is holding it. */
async function approved(path, args, options, decision) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const result = gate.call(path, args, { wait: 60, onPending: resolve, ...options });
  result.then(reject, reject);
  const { ref } = await promise;
  await awaitWaiting(ref, true);
  await decide(ref, decision);
  return result;
}

test("a late approval runs once by its URL", async () => {
  const { ref, resumeUrl, reviewUrl } = await gate.call("/refunds", raw, { wait: 0 });
  const pending = await gate.status(resumeUrl);
  assert.deepEqual([pending.ref, pending.state, pending.reviewUrl], [ref, "pending", reviewUrl]);
  assert.equal((await gate.resume(resumeUrl, { wait: 0 })).code, "pending");
  await decide(ref);
  assert.deepEqual([(await gate.status(resumeUrl)).state, await received()], ["approved", []]);

  const result = await gate.resume(resumeUrl);
  assert.deepEqual([result.code, result.ref, result.edited, result.json()], ["executed", ref, false, { done: true }]);
  await awaitState(ref, "responded");
  assert.deepEqual([(await gate.resume(resumeUrl)).code, (await gate.status(resumeUrl)).toolStatus], ["already_executed", 200]);
  assert.deepEqual(await received(), [raw]);
});

for (const [name, edit] of Object.entries(edits)) {
  test(`whoever runs an edit is told what ran: ${name}`, async () => {
    const decision = { body_base64: btoa(edit) };
    const { code, resumeUrl } = await approved("/refunds", raw, {}, decision);
    const { approvedSha256 } = await gate.status(resumeUrl);
    assert.deepEqual([code, approvedSha256, await received()], ["modified", await digest(encode(edit)), []]);
    for (const result of [
      await gate.resume(resumeUrl),
      await approved("/refunds", raw, { acceptEdit: true }, decision),
      await approved("/payouts", raw, {}, decision),
    ]) {
      assert.deepEqual([result.kind, result.edited, result.arguments], ["executed", true, encode(edit)]);
      assert.equal(result.text, `An approver edited the call. It ran with: ${edit}\n{"done": true}`);
    }
    assert.deepEqual(await received(), [edit, edit, edit]);
  });
}

test("a near twin runs the approved bytes", async () => {
  const order = crypto.randomUUID();
  const first = `{"order":"${order}","amount":1}`;
  const { ref } = await gate.call("/refunds", first, { byArguments: true, wait: 0 });
  const result = await approved("/refunds", `{"amount": 1.0, "order": "${order}"}`, { byArguments: true });
  assert.deepEqual([result.code, result.ref, result.edited, await received()], ["executed", ref, false, [first]]);
});

test("other arguments never resume a call", async () => {
  const { ref, callId } = await gate.call("/refunds", raw, { wait: 0 });
  await decide(ref);
  const { code } = await gate.call("/refunds", edits.short, { callId, acceptEdit: true });
  assert.deepEqual([code, await received()], ["digest_mismatch", []]);
});

test("an edit that ran on approval is collected later", async () => {
  const { ref, callId } = await gate.call("/payouts", raw, { wait: 0 });
  await decide(ref, { body_base64: btoa(edits.short) });
  await awaitState(ref, "responded");
  const result = await gate.call("/payouts", raw, { callId, wait: 0 });
  assert.deepEqual([result.code, result.arguments, await received()], ["replayed", encode(edits.short), [edits.short]]);
});

test("a withdrawn call never runs", async () => {
  const { ref, resumeUrl } = await gate.call("/refunds", raw, { wait: 0 });
  await decide(ref);
  assert.equal((await gate.withdraw(resumeUrl)).state, "revoked");
  assert.deepEqual([(await gate.resume(resumeUrl)).code, await received()], ["revoked", []]);

  const ran = await approved("/refunds", raw);
  await awaitState(ran.ref, "responded");
  await assert.rejects(gate.withdraw(ran.resumeUrl), { name: "GateError", code: "already_executed", status: 409 });
});

test("a call that cannot be found", async () => {
  const url = `${GATE_URL}/.countersign/calls/none/resume`;
  assert.equal((await gate.resume(url)).code, "not_found");
  await assert.rejects(gate.status(url), { name: "GateError", code: "not_found" });
  await assert.rejects(new Gate(TOOL_URL, null).status(url.replace(GATE_URL, TOOL_URL)), { code: "bad_answer" });
  const down = new Gate(GATE_URL, AGENT_TOKEN, { fetch: () => Promise.reject(new TypeError("fetch failed")) });
  await assert.rejects(down.status(url), { name: "GateError", code: "unreachable" });
});

test("the token goes to no other origin", async () => {
  for (const action of ["resume", "status", "withdraw"]) {
    await assert.rejects(gate[action](`${TOOL_URL}/.countersign/calls/r1/resume`), /not a resume URL/);
  }
  assert.deepEqual(await received(), []);
});
