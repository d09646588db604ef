// One call's requests and answers, without I/O: when to ask again, and what to report.
// testdata/clients/exchanges.json holds this and the Python client to the same rules.
import { compare, fromBase64, jsonObject, toText } from "./bytes.ts";
import type { Executed, NoResult, NotExecuted, Result } from "./result.ts";

const maxHold = 25; // seconds; under the idle limit of common load balancers
const pause = 1;

const fromTool = new Set(["executed", "forwarded", "shadowed", "replayed"]);
const started = new Set(["in_progress", "already_executed", "outcome_unknown"]);
// These say that the call has not started, so they settle a request whose answer was lost.
const notStarted = new Set([
  "pending", "modified", "rejected", "expired", "revoked", "not_sent", "digest_mismatch", "binding_mismatch",
]);
const passing = new Set(["store_unavailable", "overloaded"]); // no reason to end a wait
// These speak only of the request that they answer.
const refused = new Set([
  "denied", "policy_error", "bad_request", "unauthenticated", "too_large", "unsupported_encoding",
  "too_many_pending", "too_slow", "not_found", "frozen", ...passing,
]);

export interface Answer {
  status: number;
  headers: Headers;
  body: Uint8Array;
}

interface Options {
  wait: number;
  acceptEdit?: boolean;
  onPending?: (pending: NotExecuted) => void;
  now?: () => number;
}

/** After each request, `answered` or `failed` gives the result, or the seconds until the next one. */
export class Exchange {
  readonly callId: string;
  body: Uint8Array;
  readonly #options: Options;
  readonly #now: () => number;
  readonly #deadline: number;
  #sentAt = 0;
  #edited = false;
  #ref: string | undefined;
  // Only a gate that has shown it knows the call is sure to stop a second run:
  // one in shadow mode, or a URL that leads past the gate, would not.
  #known = false;
  #waiting = false;
  #inDoubt: NoResult | undefined;

  constructor(callId: string, body: Uint8Array, options: Options) {
    if (!(options.wait >= 0)) throw new RangeError("wait is a number of seconds, 0 or more");
    this.callId = callId;
    this.body = body;
    this.#options = options;
    this.#now = options.now ?? (() => performance.now() / 1000);
    this.#deadline = this.#now() + options.wait;
  }

  /** Starts a request, and returns how many seconds the gate may hold it. */
  begin(): number {
    this.#sentAt = this.#now();
    return this.#waiting ? Math.floor(Math.min(this.#remaining(), maxHold)) : 0;
  }

  answered(answer: Answer): Result | number {
    const code = answer.headers.get("Countersign-Status") ?? "";
    this.#ref = answer.headers.get("Countersign-Ref") ?? this.#ref;
    if (fromTool.has(code)) return this.#executed(code, answer);
    if (!code) return this.failed(`HTTP ${answer.status} came without Countersign-Status`, true);

    const problem = jsonObject(answer.body);
    const detail = string(problem.detail) || "The gate gave no detail.";
    if (notStarted.has(code) || refused.has(code)) {
      const step = this.#notExecuted(code, detail, problem, answer);
      return this.#known && passing.has(code) && typeof step !== "number" ? this.#again(step, retryAfter(answer)) : step;
    }

    const toolStatus = typeof problem.tool_status === "number" ? problem.tool_status : undefined;
    this.#inDoubt = { ...this.#noResult(code, detail), code: started.has(code) ? code : "outcome_unknown", toolStatus };
    if (code !== "in_progress") return this.#inDoubt;
    this.#known = true;
    return this.#again(this.#inDoubt, retryAfter(answer));
  }

  /** Takes a request that got no answer from the gate. `sent` is false only if it never connected. */
  failed(why: string, sent: boolean): Result | number {
    if (sent) {
      const detail = `The gate's answer was lost (${why}), so the call may have run. Do not repeat it; tell the user.`;
      this.#inDoubt = this.#noResult("outcome_unknown", detail);
    }
    const result = this.#inDoubt ?? this.#own("unreachable", `The gate could not be reached (${why}).`);
    return this.#known ? this.#again(result, pause) : result;
  }

  /** Throws the error of the token's function, unless that would hide that the call may have run. */
  noToken(error: unknown): NoResult {
    if (!this.#inDoubt) throw error;
    return this.#inDoubt;
  }

  #executed(code: string, answer: Answer): Executed {
    let text = toText(answer.body);
    if (answer.status < 200 || answer.status > 299) text = `The tool answered HTTP ${answer.status}: ${text}`;
    if (this.#edited) text = `An approver edited the call. It ran with: ${toText(this.body)}\n${text}`;
    return {
      kind: "executed",
      code,
      text,
      callId: this.callId,
      ref: this.#ref,
      ...answer,
      arguments: this.body,
      edited: this.#edited,
      json: (): unknown => JSON.parse(toText(answer.body)),
    };
  }

  #notExecuted(code: string, detail: string, problem: Record<string, unknown>, answer: Answer): Result | number {
    if (notStarted.has(code)) this.#inDoubt = undefined;
    if (this.#inDoubt) return this.#inDoubt;

    const approved = code === "modified" ? string(problem.approved_body_base64) : undefined;
    // The gate's words name a member that the model won't see.
    if (approved !== undefined) detail = "A person approved other arguments in place of these, which did not run.";
    const reason = string(problem.reason);
    if (reason && !detail.includes(reason)) detail += ` Reason: ${reason}`;
    const result = { ...this.#own(code, detail), reviewUrl: string(problem.review_url), reason };

    if (approved !== undefined) {
      const body = fromBase64(approved);
      if (this.#options.acceptEdit && compare(body, this.body) !== 0) {
        this.body = body;
        this.#edited = this.#known = true;
        return 0;
      }
      const text = `${result.text}\nThe approved arguments are: ${toText(body)}`;
      return { ...result, text, approvedArguments: body };
    }
    if (code !== "pending") return result;

    const first = !this.#waiting;
    this.#waiting = this.#known = true;
    if (first) this.#options.onPending?.(result);
    const wasHeld = this.#now() - this.#sentAt >= pause;
    return this.#again(result, first || wasHeld ? 0 : retryAfter(answer));
  }

  #own(code: string, detail: string): NotExecuted {
    const text = `Not executed (${code}): ${detail}`;
    return { kind: "not_executed", code, text, callId: this.callId, ref: this.#ref };
  }

  #noResult(code: string, detail: string): NoResult {
    return { kind: "no_result", code, text: `No result (${code}): ${detail}`, callId: this.callId, ref: this.#ref };
  }

  #again(otherwise: Result, seconds: number): Result | number {
    const remaining = this.#remaining();
    return remaining > 0 ? Math.min(seconds, remaining) : otherwise;
  }

  #remaining(): number {
    return Math.max(this.#deadline - this.#now(), 0);
  }
}

function string(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

function retryAfter(answer: Answer): number {
  const value = answer.headers.get("Retry-After") ?? "";
  return /^\d+$/.test(value) ? Math.max(Number(value), pause) : pause;
}
