/** A response, read whole. */
export interface Answer {
  status: number;
  headers: Headers;
  body: Uint8Array;
}

interface Ending {
  /** What to hand to the model. */
  text: string;
  callId: string;
  ref?: string;
  /** For the gate's `resume`, `status` and `withdraw`, if it offers them. */
  resumeUrl?: string;
}

/** The tool got the call and answered, perhaps with an error of its own. */
export interface Executed extends Ending {
  kind: "executed";
  /** executed, forwarded (read-only), shadowed, replayed, or declined: it did nothing, and the approval stands. */
  code: string;
  status: number;
  headers: Headers;
  body: Uint8Array;
  /** The bytes that ran or, if a near twin's ran, your own. Empty if a resume was not told them. */
  arguments: Uint8Array;
  /** Whether those are an approver's. */
  edited: boolean;
  /** Parses the tool's answer. */
  json(): unknown;
}

/** The tool did not get these arguments. */
export interface NotExecuted extends Ending {
  kind: "not_executed";
  /** The gate's code, such as pending or rejected, or the client's: unreachable. */
  code: string;
  reviewUrl?: string;
  /** An approver's or a rule's own words. */
  reason?: string;
  /** When the code is modified: the bytes that would run under the same call ID. */
  approvedArguments?: Uint8Array;
  /** The gate will run the call by itself once it is approved. */
  runsOnApproval?: boolean;
}

/** The call ran, or may have. Sent under a new call ID, it could run twice. */
export interface NoResult extends Ending {
  kind: "no_result";
  /** already_executed, in_progress or outcome_unknown. */
  code: string;
  /** When the code is already_executed: the HTTP status that the tool gave. */
  toolStatus?: number;
}

export type Result = Executed | NotExecuted | NoResult;
