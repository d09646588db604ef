// The token that signs a client in, which may change from one request to the next.

/** A token, or a function that is asked for it before each request. */
export type Token = string | (() => string | PromiseLike<string>);

/** Gives a request its Authorization header, or rejects once the signal is aborted. */
export type Credential = (signal?: AbortSignal) => Promise<string>;

export function credential(token: Token): Credential {
  if (typeof token !== "function") {
    const fixed = bearer(token);
    return () => Promise.resolve(fixed);
  }
  return async (signal) => {
    signal?.throwIfAborted();
    let abort = (): void => {};
    const aborted = new Promise<never>((_, reject) => {
      abort = () => reject(signal?.reason);
    });
    signal?.addEventListener("abort", abort);
    try {
      return bearer(await Promise.race([aborted, Promise.resolve().then(() => token())]));
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  };
}

function bearer(token: string): string {
  // Checked here because fetch would quote a bad token in its error.
  if (typeof token !== "string" || !/^[!-~]+$/.test(token.trim())) {
    throw new TypeError("the token is empty, or holds something other than visible ASCII characters");
  }
  return `Bearer ${token.trim()}`;
}
