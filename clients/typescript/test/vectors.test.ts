import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Exchange } from "../src/exchange.ts";
import { binding, digest, encode } from "../src/index.ts";
import { offered, placeOf } from "../src/resume.ts";

function vectors(file, key) {
  const all = JSON.parse(readFileSync(new URL(`../../../testdata/${file}`, import.meta.url), "utf8"))[key];
  assert.ok(Object.keys(all).length > 0);
  return all;
}

const text = (bytes) => Buffer.from(bytes).toString();
const gateUrl = vectors("clients/exchanges.json", "gate_url");

for (const vector of vectors("binding/vectors.json", "vectors")) {
  test(`binding: ${vector.name}`, async () => {
    assert.equal(await digest(Buffer.from(vector.body_base64, "base64")), vector.sha256);
    assert.equal(await binding(vector), vector.binding);
  });
}

for (const vector of vectors("clients/encoding.json", "vectors")) {
  test(`encoding: ${vector.name}`, () => assert.equal(text(encode(JSON.parse(vector.json))), vector.encoded));
}

test("raw arguments are never parsed", () => {
  const raw = '\ufeff{"b": 1.0,  "b": "é"}\r\n';
  assert.equal(text(encode(raw)), raw);
  assert.equal(text(encode(Buffer.from(raw))), raw);
});

test("a bigint keeps its digits, and an undefined member is absent", () => {
  assert.equal(text(encode({ id: 2n ** 53n + 1n, note: undefined })), '{"id":9007199254740993}');
});

test("what JSON can't hold is refused", () => {
  const values = [NaN, Infinity, new Map([[1, 2]]), new Date(0), [undefined], new Array(1), () => 1, "\ud800"];
  for (const a of values) assert.throws(() => encode({ a }), /can't hold/);
  const cycle = { a: {} };
  cycle.a = cycle;
  assert.throws(() => encode(cycle), /nested more than 200/);
});

test("every code of the gate has its kind", () => {
  for (const [kind, codes] of Object.entries(vectors("clients/exchanges.json", "kinds"))) {
    for (const code of codes) {
      const answer = { status: 400, headers: new Headers({ "Countersign-Status": code }), body: encode(null) };
      const result = new Exchange(gateUrl, "id", encode(null), { wait: 0 }).answered(answer);
      assert.deepEqual([result.kind, result.code], [kind, code]);
    }
  }
});

for (const vector of vectors("clients/resume_urls.json", "vectors")) {
  test(`resume URL: ${vector.name}`, () => {
    assert.equal(offered(vector.url, vector.gate_url ?? gateUrl)?.resumeUrl ?? null, vector.used);
  });
}

for (const vector of vectors("clients/exchanges.json", "exchanges")) {
  test(`exchange: ${vector.name}`, () => {
    let now = 0;
    let outcome;
    const place = vector.resume_url && placeOf(vector.resume_url, gateUrl);
    const options = { wait: vector.wait, acceptEdit: vector.accept_edit, place, now: () => now };
    const exchange = new Exchange(gateUrl, vector.call_id ?? "id", encode("proposed"), options);
    for (const step of vector.steps) {
      assert.deepEqual([exchange.begin(), exchange.route], [step.hold, step.route ?? "call"]);
      assert.equal(text(exchange.body), step.sends ?? "proposed");
      now += step.takes ?? 0;
      const headers = new Headers({ "Countersign-Status": step.code ?? "", "Retry-After": step.retry_after ?? "", ...step.headers });
      outcome = step.fail
        ? exchange.failed("a fault", step.fail === "lost")
        : exchange.answered({ status: step.status ?? 200, headers, body: encode(step.problem ?? step.body) });
      if ("then" in step) {
        assert.equal(outcome, step.then);
        now += outcome;
      }
    }
    for (const [name, value] of Object.entries(vector.result)) {
      const got = outcome[name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())] ?? null;
      assert.equal(got instanceof Uint8Array ? text(got) : got, value, name);
    }
  });
}
