// Package connect relays MCP between a client's standard streams and a gate, for
// clients that can only start a command. Each message goes out byte for byte.
package connect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mcp"
	"github.com/countersign-proxy/countersign/internal/text"
)

const (
	maxMessage = 64 << 20
	pause      = time.Second     // before a stream is opened again
	linger     = 2 * time.Second // for replies that are on their way when the input ends
)

// Relay serves one client.
type Relay struct {
	URL   string
	Token func() (string, error) // asked for each request, since tokens rotate
	Out   io.Writer
	Log   io.Writer

	client  http.Client
	mirrors mcp.Mirrors
	writing sync.Mutex
	hangUps sync.Map // of the open requests that a hang-up cancels, by id

	mu        sync.Mutex
	session   session
	handshake []byte     // the client's initialize
	renewing  sync.Mutex // held while a lost session is replaced
}

type session struct{ id, version string }

// Run returns when in has ended.
func (r *Relay) Run(ctx context.Context, in io.Reader) error {
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // or the token would follow
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var open sync.WaitGroup
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		message := bytes.Clone(bytes.TrimSpace(lines.Bytes()))
		switch id, method := gjson.GetBytes(message, "id"), gjson.GetBytes(message, "method").Str; {
		case len(message) == 0, method == "notifications/cancelled" && r.hangUp(gjson.GetBytes(message, "params.requestId")):
		case !id.Exists() || method == "" || method == "initialize":
			r.relay(ctx, message) // in order, since what follows may depend on it
			if method == "notifications/initialized" {
				go r.listen(ctx)
			}
		default:
			requestCtx, cancel := context.WithCancel(ctx)
			if mcp.IsStateless(nil, message) {
				r.hangUps.Store(id.Raw, cancel)
			}
			open.Go(func() {
				defer cancel()
				defer r.hangUps.Delete(id.Raw)
				r.relay(requestCtx, message)
			})
		}
	}

	// A held request must not outlive its client, or an approval would run it for nobody.
	defer time.AfterFunc(linger, stop).Stop()
	open.Wait()
	stop()
	r.end(context.WithoutCancel(ctx))
	return lines.Err()
}

func (r *Relay) hangUp(id gjson.Result) bool {
	cancel, found := r.hangUps.Load(id.Raw)
	if found {
		cancel.(context.CancelFunc)()
	}
	return found
}

// relay sends one message, and answers a request with an error if no reply comes.
func (r *Relay) relay(ctx context.Context, message []byte) {
	id, method := gjson.GetBytes(message, "id"), gjson.GetBytes(message, "method").Str
	err := r.post(ctx, message, func(reply []byte) {
		if method == "tools/list" {
			r.mirrors.Learn(reply)
		}
		r.write(reply)
	})
	switch {
	case err == nil, ctx.Err() != nil:
	case id.Exists() && method != "":
		why, _ := json.Marshal("Countersign: " + err.Error()) // it can't fail
		r.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":%s}}`, id.Raw, why))
	default:
		fmt.Fprintln(r.Log, "countersign:", text.Line(err.Error()))
	}
}

// post gives a request's reply to onReply, and writes whatever comes before it.
func (r *Relay) post(ctx context.Context, message []byte, onReply func([]byte)) error {
	id, method := gjson.GetBytes(message, "id"), gjson.GetBytes(message, "method").Str
	opens := method == "initialize"
	var in session
	if !opens {
		in = r.current()
	}
	res, err := r.send(ctx, http.MethodPost, in, message, "")
	if err == nil && in.id != "" && id.Exists() && method != "" && isLostSession(res) {
		res.Body.Close()
		if err = r.renew(ctx, in); err == nil {
			in = r.current()
			res, err = r.send(ctx, http.MethodPost, in, message, "")
		}
	}
	if err != nil {
		return unanswered(err)
	}
	if !id.Exists() || method == "" {
		defer res.Body.Close()
		if res.StatusCode >= http.StatusMultipleChoices {
			return refusal(res, nil)
		}
		return nil
	}
	in.id = cmp.Or(res.Header.Get(mcp.SessionHeader), in.id)
	return r.await(ctx, res, in, id, func(reply []byte) {
		if version := gjson.GetBytes(reply, "result.protocolVersion").Str; opens && version != "" {
			r.mu.Lock()
			r.session, r.handshake = session{in.id, version}, message
			r.mu.Unlock()
		}
		onReply(reply)
	})
}

// unanswered says whether the request may have arrived. It leaves out the URL, which may hold a token.
func unanswered(err error) error {
	failure, wasTried := errors.AsType[*url.Error](err)
	if !wasTried {
		return fmt.Errorf("nothing was sent: %w", err)
	}
	if op, found := errors.AsType[*net.OpError](err); found && op.Op == "dial" {
		return fmt.Errorf("the gate can't be reached, so nothing was sent: %w", failure.Err)
	}
	return fmt.Errorf("%w (%w)", errNoReply, failure.Err)
}

// isLostSession is true only if the request may be sent again: a gated call that spent its approval may not.
func isLostSession(res *http.Response) bool {
	status := call.LabelsIn(res.Header).Status
	return res.StatusCode == http.StatusNotFound && (status == call.Forwarded || status == call.Declined || status == string(call.NotSent))
}

// renew opens a session in place of one that the server has lost, since a stdio client knows of none.
func (r *Relay) renew(ctx context.Context, lost session) error {
	r.renewing.Lock()
	defer r.renewing.Unlock()
	r.mu.Lock()
	renewed, handshake := r.session != lost, r.handshake
	r.mu.Unlock()
	if renewed {
		return nil
	}
	if err := r.post(ctx, handshake, func([]byte) {}); err != nil {
		return err
	}
	return r.post(ctx, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`), nil)
}

func (r *Relay) current() session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session
}

func (r *Relay) send(ctx context.Context, method string, in session, message []byte, lastEvent string) (*http.Response, error) {
	token, err := r.Token()
	req, badURL := http.NewRequestWithContext(ctx, method, r.URL, bytes.NewReader(message))
	if err := errors.Join(err, badURL); err != nil {
		return nil, err
	}
	headers := map[string]string{identity.TokenHeader: token, "Accept": "application/json, text/event-stream", "Last-Event-Id": lastEvent}
	if message != nil {
		headers["Content-Type"] = "application/json"
	}
	if !r.mirrors.Set(req.Header, message) {
		headers[mcp.SessionHeader], headers[mcp.VersionHeader] = in.id, in.version
	}
	for name, value := range headers {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	return r.client.Do(req)
}

func (r *Relay) end(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	if in := r.current(); in.id != "" {
		if res, err := r.send(ctx, http.MethodDelete, in, nil, ""); err == nil {
			res.Body.Close()
		}
	}
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func (r *Relay) write(message []byte) {
	r.writing.Lock()
	defer r.writing.Unlock()
	_, _ = io.WriteString(r.Out, oneLine.Replace(string(bytes.TrimSpace(message)))+"\n") // if the client has gone, so will its input
}
