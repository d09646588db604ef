import { encode, type Arguments } from "./encoding.ts";
import { Exchange, type Answer } from "./exchange.ts";
import type { NotExecuted, Result } from "./result.ts";
import { baseUrl, checkCallId, describe, join, json } from "./target.ts";
import { credential, type Credential, type Token } from "./token.ts";

export interface GateOptions {
  /** Seconds to wait for a tool's answer. The default, 630, lets the gate be the one to report. */
  timeout?: number;
  /** For your own TLS or proxy settings. It must not retry, or follow redirects. */
  fetch?: typeof fetch;
}

export interface CallOptions {
  /** The tool runs at most once for each call ID. Random unless given. */
  callId?: string;
  /** POST unless given. */
  method?: string;
  /** Seconds to wait for a decision: 300 unless given. */
  wait?: number;
  /** Send an approver's edit in place of the arguments. */
  acceptEdit?: boolean;
  /** Called once, if a person has to decide. */
  onPending?: (pending: NotExecuted) => void;
  /** Hangs up and rejects with the signal's reason. That does not stop a call that has started. */
  signal?: AbortSignal;
  /** application/json unless given. Not sent without a body. */
  contentType?: string;
  headers?: Record<string, string>;
}

/** A gate, as one agent. */
export class Gate {
  readonly #url: string;
  readonly #credential: Credential | undefined;
  readonly #timeout: number;
  readonly #fetch: typeof fetch;

  /**
   * A function for the token is asked before each request, retries included.
   * The token is null if the agent signs in some other way.
   */
  constructor(url: string, token: Token | null, options: GateOptions = {}) {
    this.#url = baseUrl(url);
    this.#credential = token === null ? undefined : credential(token);
    this.#timeout = options.timeout ?? 630;
    this.#fetch = options.fetch ?? ((input, init) => fetch(input, init));
  }

  /** Sends a call, and waits for a decision on it. */
  async call(path: string, args?: Arguments, options: CallOptions = {}): Promise<Result> {
    const { wait = 300, acceptEdit, onPending, signal } = options;
    const url = join(this.#url, path);
    const callId = checkCallId(options.callId ?? crypto.randomUUID());
    const exchange = new Exchange(callId, encode(args), { wait, acceptEdit, onPending });
    for (;;) {
      signal?.throwIfAborted();
      const step = await this.#send(url, exchange, options);
      if (typeof step !== "number") return step;
      await sleep(step, signal);
    }
  }

  async #send(url: string, exchange: Exchange, options: CallOptions): Promise<Result | number> {
    let authorization: string | undefined;
    try {
      authorization = await this.#credential?.(options.signal);
    } catch (error) {
      options.signal?.throwIfAborted();
      return exchange.noToken(error);
    }
    const hold = exchange.begin();
    const headers = new Headers(options.headers);
    if (headers.has("Content-Type")) throw new TypeError("give Content-Type as contentType, not among the headers");
    if (authorization) headers.set("Authorization", authorization);
    headers.set("Countersign-Call-Id", exchange.callId);
    headers.set("Prefer", `wait=${hold}`);
    headers.set("Countersign-Errors", "problem"); // even if the gate words its answers for another client
    const body = exchange.body.length > 0 ? new Uint8Array(exchange.body) : undefined;
    if (body) headers.set("Content-Type", options.contentType ?? json);
    const init: RequestInit = { method: (options.method ?? "POST").toUpperCase(), headers, body, redirect: "manual" };
    new Request(url, init); // throws for the caller's mistakes, which are not lost answers

    const timeout = AbortSignal.timeout(Math.ceil((hold + this.#timeout) * 1000));
    const signal = options.signal ? AbortSignal.any([options.signal, timeout]) : timeout;
    let answer: Answer;
    try {
      const response = await this.#fetch(url, { ...init, signal });
      const { status, headers } = response;
      answer = { status, headers, body: new Uint8Array(await response.arrayBuffer()) };
    } catch (error) {
      options.signal?.throwIfAborted();
      return exchange.failed(describe(timeout.aborted ? timeout.reason : error), !neverConnected(error));
    }
    return exchange.answered(answer);
  }
}

// Only Node says how far a fetch got. Any other failure may have come after the request left.
function neverConnected(error: unknown): boolean {
  const cause: unknown = error instanceof Error ? error.cause : undefined;
  const code = typeof cause === "object" && cause !== null && "code" in cause ? String(cause.code) : "";
  return /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|UNABLE_TO_VERIFY_LEAF_SIGNATURE)$|CERT/.test(code);
}

/** Ends early if the signal is aborted. */
function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, signal?.aborted ? 0 : seconds * 1000);
    signal?.addEventListener("abort", done);
  });
}
