// Command go sends one refund through a gate with net/http alone, and waits
// for a person to decide on it:
//
//	examples/stack.py go run ./examples/go
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// A tool's redirect is its answer: following it would be another call.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	status, answer, err := call(ctx, "/refunds", rand.Text(), []byte(`{"order":"A-1","amount":20}`))
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "the refund may or may not have run:", err)
		os.Exit(1)
	}
	// Unless the status is "executed", the answer is the gate's: a problem whose detail is written for a model.
	fmt.Printf("%s: %s\n", status, answer)
}

// call sends the same bytes under the same call ID for as long as the call is pending.
func call(ctx context.Context, path, callID string, arguments []byte) (status string, answer []byte, err error) {
	for {
		status, answer, err = send(ctx, path, callID, arguments)
		if err != nil || status != "pending" {
			return status, answer, err
		}
		select {
		case <-ctx.Done():
			return status, answer, nil
		case <-time.After(time.Second):
		}
	}
}

func send(ctx context.Context, path, callID string, arguments []byte) (status string, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("GATE_URL")+path, bytes.NewReader(arguments))
	if err != nil {
		return "", nil, err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("AGENT_TOKEN"))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Countersign-Call-Id", callID)
	request.Header.Set("Prefer", "wait=25") // the gate answers as soon as someone decides

	response, err := client.Do(request)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = response.Body.Close() }()
	status = response.Header.Get("Countersign-Status")
	if status == "" {
		return "", nil, errors.New("the answer did not come from a gate: " + response.Status)
	}
	answer, err = io.ReadAll(response.Body)
	return status, answer, err
}
