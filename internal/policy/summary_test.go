package policy

import (
	"errors"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
)

func summarizing(summary string) (*Policy, error) {
	return Compile(Config{Tools: []Tool{{Name: "pay", Methods: []string{"POST"}, Path: "/pay/{id}", Summary: summary}}}, false, nil)
}

func TestSummaries(t *testing.T) {
	const json, form = "application/json", "application/x-www-form-urlencoded"
	for _, c := range []struct{ summary, path, contentType, content, want string }{
		{"Pay {form.amount} on {path.id}", "/pay/a%20b", form, "amount=5", "Pay <5> on <a b>"},
		{"{args.n / 100.0} {args.ok} {args.none}", "/pay/1", json, `{"n":1999,"ok":true,"none":null}`, "<19.99> <true> <null>"},
		{"{args.to} {args.o} {args.to.map(x, x + '}')}", "/pay/1", json, `{"to":["a","b"],"o":{"k":1.0}}`, `<["a","b"]> <{"k":1.0}> <a}, b}>`},
		{"{{{method}}} { {'a': query.q}['a'] }", "/pay/1", json, "{}", "{<POST>} <1>"},
		{"{args.a} {args.?a} {args.l[3]} {args.?a.orValue('-')}", "/pay/1", json, `{"l":[]}`, "missing missing missing <->"},
		{"{args.a} {args.b} {path.id}", "/pay/1", json, `{"a":1,"A":2,"b":3}`, "unreadable <3> <1>"},
		{"{form.a} {args.a} {query.q}", "/pay/1", form, "a=1&a=2", "unreadable unreadable <1>"},
		{"{args.a + 1} {args.a}", "/pay/1", json, `{"a":"x"}`, "unreadable <x>"},
		{"Pay", "/PAY/1", json, "{}", ""},
		{"Pay", "/pay/1;x", json, "{}", ""},
	} {
		p, err := summarizing(c.summary)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, part := range p.Summarize(Input{
			Tool: p.Match("POST", c.path), Method: "POST", Path: c.path, RawQuery: "q=1", ContentType: c.contentType, Args: []byte(c.content),
			Fields: []approval.Field{{Namespace: approval.Header, Name: "content-type", Value: c.contentType}},
		}) {
			switch {
			case errors.Is(part.Err, ErrMissing):
				got += "missing"
			case part.Err != nil:
				got += "unreadable"
			case part.Expression != "":
				got += "<" + part.Text + ">"
			default:
				got += part.Text
			}
		}
		if got != c.want {
			t.Errorf("%s at %s: got %q, want %q", c.summary, c.path, got, c.want)
		}
	}
}

func TestABadSummaryDoesNotLoad(t *testing.T) {
	for summary, want := range map[string]string{
		"Pay {args.n":                 "never closed",
		"Pay args.n}":                 "closes nothing",
		"Pay {}":                      "bad value {}",
		"Pay {amount}":                "undeclared reference",
		"Pay {path.other}":            "has no {other}",
		"Pay {git.updates}":           "needs `body git`",
		strings.Repeat("{agent}", 17): "the limit is 16",
		strings.Repeat("x", 1001):     "the limit is 1000",
	} {
		if _, err := summarizing(summary); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", summary, err, want)
		}
	}
}

func TestAToolWithNoSummaryKeepsItsDigest(t *testing.T) {
	released := approval.Sum([]byte(`{"tools":[{"name":"pay","methods":["POST"],"path":"/pay/{id}"}]}`)).String()
	if p, err := summarizing(""); err != nil || p.Digest() != released {
		t.Errorf("the digest has changed: %v", err)
	}
}

func TestABadSecretOrDiffDoesNotLoad(t *testing.T) {
	for want, tool := range map[string]Tool{
		"must begin with args":   {Secrets: []string{"body.password"}},
		"name a value":           {Secrets: []string{"hunter2"}},
		"both names must begin":  {Diffs: [][2]string{{"args.a", "form.b"}}},
		"by its whole name":      {Diffs: [][2]string{{"form.e.a", "form.e.b"}}},
		"members of one object,": {Diffs: [][2]string{{"args.x.a", "args.y.b"}}},
	} {
		tool.Name = "edit"
		_, err := Compile(Config{Tools: []Tool{tool}}, true, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
