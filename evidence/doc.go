// Package evidence is Countersign's record of what happened to each call, and
// the checker that lets a stranger verify it from a file and a public key.
//
// The log is a sequence of [Event] lines. Each line's exact bytes are a leaf of
// an RFC 6962 Merkle [Tree], whose root a [Signer] attests in a [Checkpoint].
// An export, made by a [Writer], is JSON Lines: a header, an unbroken range of
// events, and a checkpoint. docs/evidence-format.md specifies it.
//
// [Check] reads an export in one pass. It shares no logic with the state machine
// that wrote the events, so a bug in one does not hide in the other, and it
// can check the traces of other recorders.
//
// Caveats:
//   - A pass says nothing of calls that went round the recorder, nor of whether
//     a decision was wise.
//   - Whoever holds the key can sign another history. Only an earlier
//     checkpoint kept elsewhere exposes that: see Options.After.
//   - A digest is not encryption: arguments that are easy to guess can be found
//     from theirs.
package evidence
