import { utf8 } from "./bytes.ts";

/** Exact bytes, a model's raw argument string, parsed arguments, or no body. */
export type Arguments = Uint8Array | string | object | null | undefined;

const maxDepth = 200; // the gate's default limit; it also ends a cycle

/**
 * Returns the bytes that stand for these arguments.
 *
 * Bytes and strings are never parsed. An object is written as canonical JSON
 * (RFC 8785); a bigint keeps all of its digits, and an undefined member is
 * absent. A value that JSON can't hold throws a TypeError or a RangeError.
 */
export function encode(args: Arguments): Uint8Array {
  if (args === undefined || args === null) return new Uint8Array();
  if (args instanceof Uint8Array) return new Uint8Array(args); // a copy: the caller's may change during a wait
  return utf8(typeof args === "string" ? args : canonical(args, 1));
}

function canonical(value: unknown, depth: number): string {
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "string") {
    utf8(value); // refuses a lone surrogate, which JSON.stringify would escape
    return JSON.stringify(value);
  }
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throw new RangeError(`JSON can't hold the number ${value}`);
    return String(value);
  }
  if (depth > maxDepth) throw new RangeError(`the arguments are nested more than ${maxDepth} deep`);
  if (Array.isArray(value)) return `[${Array.from(value, (item) => canonical(item, depth + 1)).join(",")}]`;
  if (isPlain(value)) {
    const members = Object.entries(value)
      .filter(([, member]) => member !== undefined)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, member]) => `${canonical(key, depth)}:${canonical(member, depth + 1)}`);
    return `{${members.join(",")}}`;
  }
  const kind = typeof value === "object" ? value.constructor?.name : typeof value;
  throw new TypeError(`JSON can't hold a value of type ${kind}: convert it first, the same way on both sides`);
}

// A Map, a Set or a class with private state would be written as {}, whatever it held.
function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
