import { encode, type Arguments } from "./encoding.ts";
import { Exchange } from "./exchange.ts";
import type { Answer, NotExecuted, Result } from "./result.ts";
import { GateError, placeOf, statusIn, type Status } from "./resume.ts";
import { baseUrl, checkCallId, describe, join, json } from "./target.ts";
import { credential, type Credential, type Token } from "./token.ts";

export interface GateOptions {
  /** Seconds to wait for a tool's answer. The default, 630, lets the gate be the one to report. */
  timeout?: number;
  /** For your own TLS or proxy settings. It must not retry, or follow redirects. */
  fetch?: typeof fetch;
}

export interface ResumeOptions {
  /** Seconds to wait for a decision: 300 unless given. */
  wait?: number;
  /** Called once, if a person has to decide. */
  onPending?: (pending: NotExecuted) => void;
  /** Hangs up and rejects with the signal's reason. That does not stop a call that has started. */
  signal?: AbortSignal;
  headers?: Record<string, string>;
}

export interface CallOptions extends ResumeOptions {
  /** The tool runs at most once for each call ID. Random unless given. */
  callId?: string;
  /** Send no call ID, so that the call joins an open one with equal arguments. */
  byArguments?: boolean;
  /** POST unless given. */
  method?: string;
  /** Send an approver's edit in place of the arguments. */
  acceptEdit?: boolean;
  /** application/json unless given. Not sent without a body. */
  contentType?: string;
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
    const { wait = 300, acceptEdit, onPending, byArguments } = options;
    const url = join(this.#url, path);
    if (byArguments && options.callId !== undefined) throw new TypeError("give callId or byArguments, not both");
    const callId = byArguments ? "" : checkCallId(options.callId ?? crypto.randomUUID());
    return this.#run(url, new Exchange(this.#url, callId, encode(args), { wait, acceptEdit, onPending }), options);
  }

  /** Waits as `call` does for the call of an earlier result, and runs the bytes approved for it, edited or not. */
  async resume(resumeUrl: string, options: ResumeOptions = {}): Promise<Result> {
    const { wait = 300, onPending } = options;
    const place = placeOf(resumeUrl, this.#url);
    return this.#run(place.resumeUrl, new Exchange(this.#url, "", encode(null), { wait, onPending, place }), options);
  }

  /** Says where a call stands, or rejects with GateError. This runs nothing. */
  async status(resumeUrl: string, options: { signal?: AbortSignal } = {}): Promise<Status> {
    return this.#ask("GET", resumeUrl, options.signal);
  }

  /** Ends a call so that it never runs, or rejects with GateError, as when it has been sent. */
  async withdraw(resumeUrl: string, options: { signal?: AbortSignal } = {}): Promise<Status> {
    return this.#ask("DELETE", resumeUrl, options.signal);
  }

  async #ask(method: string, resumeUrl: string, signal?: AbortSignal): Promise<Status> {
    const { url } = placeOf(resumeUrl, this.#url);
    const headers = commonHeaders({}, await this.#credential?.(signal));
    const answer = await this.#read(url, { method, headers, redirect: "manual" }, 0, signal).catch((error: unknown) => {
      signal?.throwIfAborted();
      throw new GateError("unreachable", `The gate's answer never came (${describe(error)}).`);
    });
    return statusIn(answer);
  }

  async #run(url: string, exchange: Exchange, options: CallOptions): Promise<Result> {
    for (;;) {
      options.signal?.throwIfAborted();
      const step = await this.#send(url, exchange, options);
      if (typeof step !== "number") return step;
      await sleep(step, options.signal);
    }
  }

  async #send(callUrl: string, exchange: Exchange, options: CallOptions): Promise<Result | number> {
    let authorization: string | undefined;
    try {
      authorization = await this.#credential?.(options.signal);
    } catch (error) {
      options.signal?.throwIfAborted();
      return exchange.noToken(error);
    }
    const hold = exchange.begin();
    const headers = commonHeaders(options.headers, authorization);
    headers.set("Prefer", `wait=${hold}`);
    const [url, init] = nextRequest(callUrl, exchange, options, headers);
    new Request(url, init); // throws for the caller's mistakes, which are not lost answers

    let answer: Answer;
    try {
      answer = await this.#read(url, init, hold, options.signal);
    } catch (error) {
      options.signal?.throwIfAborted();
      return exchange.failed(describe(error), !neverConnected(error));
    }
    return exchange.answered(answer);
  }

  async #read(url: string, init: RequestInit, hold: number, abort?: AbortSignal): Promise<Answer> {
    const timeout = AbortSignal.timeout(Math.ceil((hold + this.#timeout) * 1000));
    try {
      const response = await this.#fetch(url, { ...init, signal: abort ? AbortSignal.any([abort, timeout]) : timeout });
      const { status, headers } = response;
      return { status, headers, body: new Uint8Array(await response.arrayBuffer()) };
    } catch (error) {
      timeout.throwIfAborted();
      throw error;
    }
  }
}

function commonHeaders(given: Record<string, string> | undefined, authorization: string | undefined): Headers {
  const headers = new Headers(given);
  if (headers.has("Content-Type")) throw new TypeError("give Content-Type as contentType, not among the headers");
  if (authorization) headers.set("Authorization", authorization);
  headers.set("Countersign-Errors", "problem"); // even if the gate words its answers for another client
  return headers;
}

function nextRequest(callUrl: string, exchange: Exchange, options: CallOptions, headers: Headers): [string, RequestInit] {
  const { place, route, callId } = exchange;
  const init: RequestInit = { headers, redirect: "manual" };
  if (place && route === "resume") return [place.resumeUrl, { ...init, method: "POST" }];
  if (place && route === "status") return [place.url, { ...init, method: "GET" }];
  if (callId) headers.set("Countersign-Call-Id", callId);
  const body = exchange.body.length > 0 ? new Uint8Array(exchange.body) : undefined;
  if (body) headers.set("Content-Type", options.contentType ?? json);
  return [callUrl, { ...init, method: (options.method ?? "POST").toUpperCase(), body }];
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
