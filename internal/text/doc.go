// Package text reads text as people write and save it, and shows untrusted
// text for what it really holds.
//
// [Segments] cuts text into runs that are safe to print as they are, and runs
// that would be unseen or misread. The terminal and the web pages draw from
// the same segments, so they flag the same things.
//
// It imports nothing else of this module, so every layer may use it.
package text
