// Checks shared by both sides, so that they name the same request.

export const json = "application/json";

export function baseUrl(url: string): string {
  if (!/^https?:\/\/[^/?#@]+(\/[^?#]*)?$/i.test(url) || !URL.canParse(url)) {
    throw new TypeError("the URL must be like https://tools.example.com, with no user, query or fragment");
  }
  return url.replace(/\/+$/, "");
}

/** Refuses what a URL parser would quietly turn into another path: a model may have chosen part of it. */
export function join(base: string, path: string): string {
  const segments = (path.split("?")[0] ?? "").replace(/%2e/gi, ".").split(/\/|%2f/i);
  // eslint-disable-next-line no-control-regex
  if (!path.startsWith("/") || /[#\\\x00-\x1f\x7f]/.test(path) || segments.some((s) => s === "." || s === "..")) {
    throw new TypeError(`the path must start with / and hold no dot segment, #, \\ or control: ${JSON.stringify(path)}`);
  }
  return new URL(base + path.replaceAll(" ", "%20")).href; // the parser would drop a final space
}

export function checkCallId(callId: string): string {
  if (typeof callId !== "string" || !/^[!-~]{1,200}$/.test(callId)) {
    throw new TypeError("a call ID is 1 to 200 visible ASCII characters");
  }
  return callId;
}

/** Says why a fetch failed. Node keeps the reason in `cause`. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause instanceof Error && error.cause.message) || error.message;
}
