// An agent's tools use Gate. An app with its own approval prompt uses Delegate,
// out of the model's reach.
export { binding, digest, type Binding, type Field } from "./binding.ts";
export { ConsoleError, Delegate, type Decision, type DelegateOptions, type Recorded } from "./delegate.ts";
export { encode, type Arguments } from "./encoding.ts";
export { Gate, type CallOptions, type GateOptions, type ResumeOptions } from "./gate.ts";
export type { Executed, NoResult, NotExecuted, Result } from "./result.ts";
export { GateError, type Status } from "./resume.ts";
export type { Token } from "./token.ts";
