package mcp

import (
	"net/http/httptest"
	"testing"

	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/policy"
)

func TestARequestWithNoAgentIsNotPublic(t *testing.T) {
	people, err := identity.New(identity.Config{Agents: []identity.AgentConfig{{Name: "bot", Tokens: []string{"a-token-that-is-long-enough-to-be-one"}}}, Approvers: []identity.Account{{Name: "dana", Tokens: []string{"another-token-that-is-long-enough"}}}})
	if err != nil {
		t.Fatal(err)
	}
	rules, err := policy.Compile(policy.Config{}, true, people)
	if err != nil {
		t.Fatal(err)
	}
	g, err := call.New(call.Spec{Name: "tools", People: people, Policy: rules, Protocol: &protocol{Config{Path: DefaultPath}}})
	if err != nil {
		t.Fatal(err)
	}
	in := &call.Inbound{
		Gate: g, Request: httptest.NewRequest("POST", DefaultPath, nil),
		Body: []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write"}}`),
	}
	if m, p := g.Protocol.Read(in, in.Request.Header); p != nil || m.Kind != call.ToolCall {
		t.Errorf("it was read as kind %d, with the problem %v", m.Kind, p)
	}
	if bound, answer := in.Bind(); bound != nil || answer.Status != string(call.Unauthenticated) {
		t.Errorf("it was bound as %+v, and answered with %+v", bound, answer)
	}
}
