package console

import (
	"log/slog"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/gate"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mcp"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/store"
)

// interrupted is MCP, but runs a function in the middle of judging the next call.
type interrupted struct {
	call.Protocol
	once func()
}

func (p *interrupted) Match(rules *policy.Policy, b *approval.Binding) (*policy.Tool, string) {
	if run := p.once; run != nil {
		p.once = nil
		run()
	}
	return p.Protocol.Match(rules, b)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// install puts in force a gate that needs three of these approvers.
func install(t *testing.T, s *Service, approvers ...string) *interrupted {
	t.Helper()
	config := identity.Config{Agents: []identity.AgentConfig{{Name: "bot", Tokens: []string{testkit.Token("bot")}}}}
	for _, name := range approvers {
		config.Approvers = append(config.Approvers, identity.Account{Name: name, Tokens: []string{testkit.Token(name)}})
	}
	people, protocol := must(identity.New(config)), &interrupted{Protocol: must(mcp.New(mcp.Config{}))}
	rules := policy.Config{Tools: []policy.Tool{{Name: "pay", Rules: []policy.Rule{{Effect: evidence.Ask, Approvals: 3}}}}}
	g := must(call.New(call.Spec{Name: "tools", People: people, Policy: must(policy.Compile(rules, true, people)), Protocol: protocol}))
	if err := s.Install(&gate.Config{People: people, Gates: map[string]*gate.Gate{"tools": {Gate: g}}}); err != nil {
		t.Fatal(err)
	}
	return protocol
}

func TestAVoteThatRacesAReloadIsJudgedByTheNewPolicy(t *testing.T) {
	approve := api.Approval{Agent: "bot", CallID: "c1", Gate: "tools", Tool: "pay", URL: "http://gate/mcp", Body: []byte(`{}`)}
	for name, vote := range map[string]func(*Service, identity.Principal, api.Call) (api.Call, error){
		"on the call": func(s *Service, who identity.Principal, c api.Call) (api.Call, error) {
			return s.Decide(who, c.Ref, api.Decision{Decision: api.Approve, Binding: c.Binding})
		},
		"in advance": func(s *Service, who identity.Principal, _ api.Call) (api.Call, error) { return s.Advance(who, approve) },
	} {
		t.Run(name, func(t *testing.T) {
			s := &Service{must(gate.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}))}
			defer s.Close(0)
			as := func(name string) identity.Principal {
				return must(s.Config().People.PersonByToken(testkit.Token(name)))
			}
			protocol := install(t, s, "dana", "erin", "omar")
			c := must(s.Advance(as("dana"), approve))

			// While erin's vote is being judged, a reload adds ravi, who votes at once.
			protocol.once = func() {
				protocol = install(t, s, "dana", "erin", "omar", "ravi")
				must(vote(s, as("ravi"), c))
			}
			c = must(vote(s, as("erin"), c))
			if c.State != "approved" || len(c.Votes) != 3 {
				t.Errorf("after three votes the call is %s, with %+v", c.State, c.Votes)
			}

			// And a reload that removes the voter leaves no vote of theirs.
			protocol.once = func() { install(t, s, "dana", "erin", "ravi") }
			_, err := vote(s, as("omar"), c)
			testkit.WantProblem(t, err, 403)
			if votes := must(s.Store.Call(c.Ref)).Votes; len(votes) != 3 {
				t.Errorf("the votes are %+v", votes)
			}
		})
	}
}
