import { compare, utf8 } from "./bytes.ts";

/** A bound header or MCP member. */
export interface Field {
  namespace: string;
  name: string;
  value: string | Uint8Array;
}

/** The parts of a request, already as the gate binds them. */
export interface Binding {
  agent: string;
  gate: string;
  method: string;
  host: string;
  path: string;
  query?: string;
  sha256: string;
  fields?: readonly Field[];
}

/** Returns the SHA-256 of exactly these bytes, in lowercase hex. */
export async function digest(body: Uint8Array): Promise<string> {
  const sum = new Uint8Array(await crypto.subtle.digest("SHA-256", new Uint8Array(body)));
  return Array.from(sum, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Returns the digest that the gate calls `binding`, for an app that checks it itself. */
export async function binding(b: Binding): Promise<string> {
  const fields = (b.fields ?? [])
    .map((f) => [utf8(f.namespace), utf8(f.name), typeof f.value === "string" ? utf8(f.value) : f.value] as const)
    .sort((x, y) => compare(x[0], y[0]) || compare(x[1], y[1]) || compare(x[2], y[2]));
  const head = ["countersign-binding/1", b.agent, b.gate, b.method, b.host, b.path, b.query ?? "", b.sha256];
  const parts = [...head.map(utf8), ...fields.flat()];

  const encoded = new Uint8Array(parts.reduce((size, part) => size + 8 + part.length, 0));
  let at = 0;
  for (const part of parts) {
    new DataView(encoded.buffer).setBigUint64(at, BigInt(part.length));
    encoded.set(part, at + 8);
    at += 8 + part.length;
  }
  return digest(encoded);
}
