package web

// seenHeader marks a request from console.js for a page's live regions. Its
// value is how much of the evidence the page already reflects.
const seenHeader = "Countersign-Seen"

func (r *request) live() bool { return r.Header.Get(seenHeader) != "" }
