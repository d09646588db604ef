package api

import (
	"context"
	"fmt"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
)

// Target splits the call's URL, and leaves each part as the agent spelled it.
func (c *Call) Target() (host, path, query string) {
	_, target, _ := strings.Cut(c.URL, "://")
	target, query, _ = strings.Cut(target, "?")
	host, path, _ = strings.Cut(target, "/")
	return host, "/" + path, query
}

// computeBinding returns the binding of the request as the call shows it.
func (c *Call) computeBinding() string {
	b := approval.Binding{Agent: c.Agent, Gate: c.Gate, Method: c.Method, SHA256: approval.Sum(c.Body)}
	b.Host, b.Path, b.Query = c.Target()
	for _, f := range c.Fields {
		b.Fields = append(b.Fields, approval.Field{Namespace: f.Namespace, Name: f.Name, Value: string(f.Value)})
	}
	return b.Digest().String()
}

// VerifiedCall is [Client.Call] for a person who will decide. It fails if the
// request that came is not the one that a decision would cover.
func (c *Client) VerifiedCall(ctx context.Context, ref string) (Call, error) {
	call, err := c.Call(ctx, ref)
	if err == nil && call.Body != nil && call.computeBinding() != call.Binding {
		return Call{}, fmt.Errorf("the request that the console sent for call %s does not match the call's binding: don't approve it", ref)
	}
	return call, err
}
