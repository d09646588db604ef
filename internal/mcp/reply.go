package mcp

import (
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/call"
)

// resultDepth keeps the members of a reply's result.
const resultDepth = 2

// replyReader is an observer that finds the messages in a server's response,
// be it JSON or a stream of events.
type replyReader struct {
	messages outliner
	events   eventReader
	isStream bool
}

// newReplyReader calls onReply for each message that answers a request. Of each
// it keeps the contents down to the level keep.
func newReplyReader(res *http.Response, keep int, onReply func(reply)) *replyReader {
	rr := &replyReader{isStream: isEventStream(res.Header)}
	rr.events.data = &rr.messages
	rr.messages = outliner{keep: keep, emit: func(outline gjson.Result, digest approval.Digest) {
		if rep := readReply(outline, digest); rep.id != "" {
			onReply(rep)
		}
	}}
	return rr
}

func (rr *replyReader) Write(p []byte) (int, error) {
	if rr.isStream {
		rr.events.write(p)
	} else {
		rr.messages.write(p)
	}
	return len(p), nil
}

func (*replyReader) End(bool) {}

// reply is what the gate reads in a server's answer to a request.
type reply struct {
	id      requestID // empty if the message is not an answer
	result  gjson.Result
	outcome approval.Outcome // all but its status
}

func readReply(outline gjson.Result, digest approval.Digest) reply {
	var id, result, failure, method gjson.Result
	outline.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "id":
			id = value
		case "result":
			result = value
		case "error":
			failure = value
		case "method":
			method = value
		}
		return true
	})
	if method.Exists() || !result.Exists() && failure.Type == gjson.Null {
		return reply{} // the server's own requests have ids too
	}
	// Before 2026-07-28 a task has no type, and is a result that holds only the task.
	accepted := result.Get("resultType").Str == "task" || result.Get("task").IsObject() && !result.Get("content").Exists()
	return reply{id: idOf(id), result: result, outcome: approval.Outcome{
		Result: evidence.Responded, SHA256: digest, Accepted: accepted,
		IsError: failure.Type != gjson.Null || result.Get("isError").Type == gjson.True,
	}}
}

// callObserver finishes an attempt with the reply that has its request's id.
type callObserver struct {
	*replyReader
	request *callRequest
	attempt *call.Attempt
	id      requestID
	status  int

	finished bool
	resume   *resumption // once the stream has given an event ID
}

func (r *callRequest) Observe(res *http.Response, a *call.Attempt) call.Observer {
	switch {
	case a == nil:
		return nil
	case a.MayDecline(res.StatusCode) && lacksResult(res):
		return a.Decline(res)
	}
	r.observer = &callObserver{request: r, attempt: a, id: idOf(r.id), status: res.StatusCode}
	r.observer.read(res)
	return r.observer
}

// read makes ready for the body of a response.
func (o *callObserver) read(res *http.Response) {
	o.replyReader = newReplyReader(res, resultDepth, o.onReply)
	o.messages.maxWhole, o.events.onID = int(o.attempt.MaxReplay), o.onEventID
}

func (o *callObserver) onReply(rep reply) {
	if o.finished || rep.id != o.id {
		return
	}
	o.finished = true
	if o.resume != nil {
		close(o.resume.stop)
	}
	switch rep.result.Get("resultType").Str {
	case "input_required":
		o.request.issue(o.attempt.Ref, rep.result.Get("requestState"))
		o.request.keepForNextRound(o.attempt.Ref)
	case "task":
		o.request.keepServerTask(o.attempt.Ref, rep.result.Get("taskId"))
	}
	rep.outcome.Status = o.status
	o.attempt.Finish(rep.outcome, o.messages.whole)
}

func (o *callObserver) onEventID(id []byte) {
	if o.finished {
		return
	}
	if o.resume == nil {
		o.resume = o.request.awaitResumed(o.attempt, o.id, o.status)
	}
	o.resume.saw(string(id))
}

// End leaves the attempt open if its reply may yet come on a resumed stream.
func (o *callObserver) End(bool) {
	if !o.finished && o.resume == nil {
		o.attempt.Finish(approval.Outcome{Result: evidence.Unknown, Status: o.status}, nil)
	}
}
