package connect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/text"
)

var errNoReply = errors.New("the answer broke off before its reply. If this was a tool call, it may have run: tell the user")

// await reads a response to its reply. If a stream ends early and can be resumed, it resumes it.
func (r *Relay) await(ctx context.Context, res *http.Response, in session, id gjson.Result, onReply func([]byte)) error {
	isReply := func(message []byte) bool {
		got := gjson.GetBytes(message, "id")
		return !gjson.GetBytes(message, "method").Exists() && got.Type == id.Type && got.String() == id.String()
	}
	if !isStream(res) {
		defer res.Body.Close()
		content, err := text.ReadExact(res.Body, maxMessage)
		switch {
		case err != nil:
			return errNoReply
		case !isReply(content):
			return refusal(res, content)
		}
		onReply(content)
		return nil
	}

	for lastEvent, replied := "", false; ; {
		lastEvent = cmp.Or(readEvents(res, func(message []byte) bool {
			if replied = isReply(message); replied {
				onReply(message)
			} else {
				r.write(message)
			}
			return !replied
		}), lastEvent)
		if replied {
			return nil
		}
		if lastEvent == "" || !sleep(ctx, pause) {
			return errNoReply
		}
		var err error
		if res, err = r.send(ctx, http.MethodGet, in, nil, lastEvent); err != nil {
			return errNoReply
		} else if !isStream(res) {
			res.Body.Close()
			return errNoReply
		}
	}
}

// listen relays what the server sends unasked, through restarts of the gate too.
func (r *Relay) listen(ctx context.Context) {
	for delay := pause; ; delay = min(2*delay, time.Minute) {
		res, err := r.send(ctx, http.MethodGet, r.current(), nil, "")
		switch {
		case err != nil:
		case isStream(res):
			readEvents(res, func(message []byte) bool { r.write(message); return true })
			delay = pause
		default:
			res.Body.Close()
			if res.StatusCode == http.StatusMethodNotAllowed {
				return // the server has no such stream
			}
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

func isStream(res *http.Response) bool {
	return res.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), "text/event-stream")
}

// readEvents gives each message to more, until that reports false. It closes the body, and returns the last event's ID.
func readEvents(res *http.Response, more func(message []byte) bool) (lastEvent string) {
	defer res.Body.Close()
	lines := bufio.NewScanner(res.Body)
	lines.Buffer(nil, maxMessage)
	var data []byte
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case string(field) == "id":
			lastEvent = string(value)
		case string(field) == "data" && len(data) < maxMessage:
			data = append(append(data, value...), '\n')
		case len(lines.Bytes()) == 0:
			if gjson.GetBytes(data, "jsonrpc").Exists() && !more(data) {
				return lastEvent
			}
			data = nil
		}
	}
	return lastEvent
}

// refusal words a response that holds no reply. Content is its body, if that has been read.
func refusal(res *http.Response, content []byte) error {
	if content == nil {
		content, _ = io.ReadAll(io.LimitReader(res.Body, 1<<16)) // a part will do
	}
	why := cmp.Or(gjson.GetBytes(content, "detail").Str, gjson.GetBytes(content, "error.message").Str, strings.TrimSpace(string(content)))
	return fmt.Errorf("HTTP %d: %s", res.StatusCode, text.Clip(1000, why))
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
