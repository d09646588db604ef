// What the client does where a real gate would not misbehave. Nothing here reaches a network.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Delegate, encode, Gate } from "../src/index.ts";

const url = "http://127.0.0.1";
const approval = { callId: "id", approver: "dana", approved: true };

/** Returns a client of each kind, and what they sent. Each request is given to the next answer. */
function clients(answers, options = {}) {
  const sent = [];
  async function fetch(to, init) {
    sent.push({ to, ...init });
    return answers[sent.length - 1](init);
  }
  const delegate = new Delegate(url, "token", { agent: "bot", gate: "payments", gateUrl: url, fetch });
  return { sent, delegate, gate: new Gate(url, "token", { fetch, ...options }) };
}

const says = (code) => () => new Response("{}", { headers: { "Countersign-Status": code } });

function fails(code) {
  return () => Promise.reject(new TypeError("fetch failed", { cause: Object.assign(new Error(code), { code }) }));
}

test("a call that may have left is unknown, and is not sent again", async () => {
  for (const [cause, code] of [
    ["ECONNRESET", "outcome_unknown"],
    ["UND_ERR_SOCKET", "outcome_unknown"],
    [undefined, "outcome_unknown"],
    ["ECONNREFUSED", "unreachable"],
    ["CERT_HAS_EXPIRED", "unreachable"],
  ]) {
    const { gate, sent } = clients([fails(cause)]);
    assert.deepEqual([(await gate.call("/refunds", "{}")).code, sent.length], [code, 1], cause);
  }
});

test("an answer that never comes is unknown", async () => {
  function silence({ signal }) {
    return new Promise((resolve, reject) => {
      const late = setTimeout(() => resolve(says("executed")()), 5000);
      signal?.addEventListener("abort", () => {
        clearTimeout(late);
        reject(signal.reason);
      });
    });
  }
  const { gate } = clients([silence], { timeout: 0.01 });
  assert.equal((await gate.call("/refunds", "{}")).code, "outcome_unknown");
});

test("an abort hangs up, and is not taken for a lost answer", async () => {
  const controller = new AbortController();
  function abort({ signal }) {
    controller.abort();
    signal.throwIfAborted();
    return says("executed")();
  }
  await assert.rejects(clients([abort]).gate.call("/refunds", "{}", { signal: controller.signal }), { name: "AbortError" });
});

test("each request of a wait has the same ID and bytes, and the caller is told once", async () => {
  const { gate, sent } = clients([says("pending"), says("pending"), says("executed")]);
  const args = encode("first");
  let told = 0;
  function onPending() {
    told++;
    args.fill(0);
  }
  const { callId } = await gate.call("/refunds", args, { onPending });
  assert.equal(told, 1);
  assert.deepEqual(
    sent.map(({ headers, body }) => [headers.get("Countersign-Call-Id"), body]),
    Array(3).fill([callId, encode("first")]),
  );
});

test("a path is sent as it was given, or not at all", async () => {
  const { gate, sent } = clients([says("executed")]);
  await assert.rejects(gate.call("/orders%2F..%2frefunds"), /the path/);
  await gate.call("/notes/a ");
  assert.deepEqual(sent.map(({ to }) => to), [`${url}/notes/a%20`]);
});

test("a URL or a token that is unfit is refused, and never quoted", () => {
  const unquoted = (words) => (error) => error.message.includes(words) && !error.message.includes("cret");
  for (const unfit of ["ftp://127.0.0.1", "http://me:secret@127.0.0.1", `${url}/?secret`, `${url}/#secret`]) {
    assert.throws(() => new Gate(unfit, null), unquoted("the URL"));
  }
  for (const unfit of ["", "se\ncret", "se cret"]) assert.throws(() => new Gate(url, unfit), unquoted("the token"));
});

test("a rejection with an edit is not sent", async () => {
  const { delegate, sent } = clients([]);
  await assert.rejects(delegate.record("/refunds", "{}", { ...approval, approved: false, edit: "[]" }), TypeError);
  assert.deepEqual(sent, []);
});

test("only the console's own answer records a decision", async () => {
  const { delegate, sent } = clients([() => new Response("<h1>Sign in</h1>")]);
  await assert.rejects(delegate.record("/refunds", "{}", approval), { code: "bad_answer", status: 200 });
  assert.equal(sent[0].redirect, "manual");
});
