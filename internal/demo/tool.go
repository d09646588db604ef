// Package demo is the tour that "countersign demo" gives, and the tool that it calls.
package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
)

// Tool refunds orders. It knows nothing of approvals, and pays whenever it is asked.
type Tool struct {
	URL string

	server  *http.Server
	mu      sync.Mutex
	refunds []string // the body of each refund request
}

// StartTool serves a Tool on a free loopback port.
func StartTool() (*Tool, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t := &Tool{URL: "http://" + listener.Addr().String()}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /refunds", t.refund)
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		api.JSON(http.StatusOK, "application/json", map[string]any{"order": r.PathValue("id"), "total": 120}).Write(w)
	})
	t.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = t.server.Serve(listener) }() // until Close
	return t, nil
}

// Close stops the tool.
func (t *Tool) Close() error { return t.server.Close() }

func (t *Tool) refund(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	t.mu.Lock()
	t.refunds = append(t.refunds, string(body))
	id := fmt.Sprint("R-", len(t.refunds))
	t.mu.Unlock()

	var refund struct{ Amount json.Number }
	if err != nil || json.Unmarshal(body, &refund) != nil || refund.Amount == "" {
		api.JSON(http.StatusBadRequest, "application/json", map[string]any{"error": "send JSON with an amount"}).Write(w)
		return
	}
	api.JSON(http.StatusOK, "application/json", map[string]any{"refund": id, "refunded": refund.Amount}).Write(w)
}

func (t *Tool) received() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.refunds)
}
