package gate_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func read(path string, headers ...string) testkit.Request {
	return testkit.Request{Method: http.MethodGet, Path: path}.With(headers...)
}

// tried gives r the headers that SDKs and browsers write anew for try number n.
func tried(r testkit.Request, n int) testkit.Request {
	for _, name := range []string{
		"X-Stripe-Client-Telemetry", "X-Stripe-Client-User-Agent", "amz-sdk-invocation-id", "amz-sdk-request", "X-Amz-Date",
		"X-Stainless-Retry-Count", "Sec-Fetch-Mode", "Sec-Ch-Ua-Platform", "Date", "X-Request-Id", "baggage", "Pragma",
	} {
		r = with(r, name, fmt.Sprint("try-", n))
	}
	return r
}

func fieldsOf(c api.Call) string {
	var fields []string
	for _, f := range c.Fields {
		fields = append(fields, fmt.Sprintf("%s %s=%s", f.Namespace, f.Name, f.Value))
	}
	return strings.Join(fields, "; ")
}

func TestTraceIsNeverSent(t *testing.T) {
	for _, mode := range []string{"enforce", "shadow"} {
		t.Run(mode, func(t *testing.T) {
			g := start(t, setup{
				gate:  "mode " + mode + "\nbind_header X-Http-Method\ntool all * /** {\nallow\n}",
				proxy: `header_up Authorization "Bearer tool-key"`,
			})
			for _, method := range []string{"TRACE", "trace", "TRACK", "Track"} {
				r := testkit.Request{Method: method, Path: "/x", CallID: method}
				g.Send(t, r).Want(t, 400, "bad_request")
				g.Send(t, read("/x", "X-Http-Method", method)).Want(t, 400, "bad_request")
				_, err := g.Console("dana").DecideFirst(t.Context(), g.advance(r))
				testkit.WantProblem(t, err, 400)
			}
			g.tool.Want(t, "")
		})
	}
}

func TestACallThatWouldLoseItsMeaningIsRefused(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders + "tool allowed POST /allowed {\nallow\n}"})
	for _, name := range []string{"Stripe-Account", "X-Amz-Copy-Source", "X-Amz-Copy-Source-Range", "X-Amz-Target", "Soapaction", "X-Http-Method-Override"} {
		for _, path := range []string{"/allowed", "/asked"} {
			reply := g.Send(t, testkit.Request{Path: path, Body: refund}.With(name, "x")).Want(t, 400, "bad_request")
			wantContains(t, "the detail", reply.Problem.Detail, "bind_header "+name)
		}
	}
	crowded := testkit.Request{Path: "/allowed"}.With("X-Amz-Target", "x")
	for i := range 60 {
		crowded = with(crowded, fmt.Sprint("A-", i), "x")
	}
	g.Send(t, crowded).Want(t, 400, "bad_request")
	g.tool.Want(t, "")

	reply := g.Send(t, tried(read("/orders/1", "Stripe-Account", "acct_1"), 1)).Want(t, 200, "forwarded")
	wantEqual(t, "Countersign-Dropped", reply.Header.Get("Countersign-Dropped"), "Stripe-Account")
	ref := g.Send(t, tried(newCall(t), 1)).Want(t, 428, "pending").Ref
	wantEqual(t, "the number of headers that the approver is warned of", len(g.Call(t, "dana", ref).Dropped), 0)
}

func TestShadowModeRecordsWhatHeadersWouldHaveStopped(t *testing.T) {
	for others, header := range map[string]string{"drop": "Stripe-Account", "refuse": "X-Debug"} {
		t.Run(others, func(t *testing.T) {
			g := start(t, setup{gate: "mode shadow\nother_headers " + others + "\ntool all * /** {\nallow\n}"})
			call := with(newCall(t), header, "x")
			g.Send(t, call).Want(t, 200, "shadowed")
			wantEqual(t, header, g.tool.Want(t, call.Path, refund)[0].Header.Get(header), "")
			wantContains(t, "the evidence", g.Export(t), "bad_request")
		})
	}
}

func TestOtherHeadersAreBound(t *testing.T) {
	g := start(t, setup{
		global: "servers {\nmax_header_size 64KiB\n}", // Caddy's default is below the gate's own limit
		gate:   readOnlyOrders + "other_headers bind",
		proxy: `header_up Authorization "Bearer tool-key"
			header_up openai-organization org_gate
			header_up +X-Added gate
			header_up -X-Internal-*
			header_up -*-Debug`,
	})

	t.Run("shown, bound and sent", func(t *testing.T) {
		call := newCall(t).With("Stripe-Account", "acct_1", "Prefer", "wait=0, return=minimal")
		ref := g.Approved(t, tried(call, 1))
		wantEqual(t, "what is bound", fieldsOf(g.Call(t, "dana", ref)),
			"header content-type=application/json; header prefer=return=minimal; header stripe-account=acct_1")
		for _, other := range []testkit.Request{with(call, "Stripe-Account", "acct_2"), with(call, "Stripe-Account", ""), with(call, "X-More", "1")} {
			g.Send(t, other).Want(t, 409, "binding_mismatch")
		}
		g.tool.Want(t, call.Path)
		reply := g.Send(t, tried(with(call, "Prefer", "return=minimal, wait=9"), 2)).Want(t, 200, "executed")
		wantEqual(t, "Countersign-Dropped", reply.Header.Get("Countersign-Dropped"), "")
		got := g.tool.Want(t, call.Path, refund)[0].Header
		for name, want := range map[string]string{"Stripe-Account": "acct_1", "Prefer": "return=minimal", "X-Added": "gate", "X-Request-Id": ""} {
			wantEqual(t, name, got.Get(name), want)
		}
	})

	t.Run("some never are", func(t *testing.T) {
		r := read("/orders/never", "Connection", "X-Hop")
		names := []string{
			"X-Http-Method-Override", "X_HTTP_Method_Override", "X.Method.Override", "X-Original-Url", "Cookie", "X-Hop", "Forwarded",
			"X-Forwarded-User", "Countersign_Agent", "X-Added", "X_Added", "X-Internal-Role", "X-App-Debug", "Openai-Organization",
		}
		for _, name := range names {
			r = with(r, name, "agent")
		}
		g.Send(t, r).Want(t, 200, "forwarded")
		for name, values := range g.tool.Want(t, r.Path, "")[0].Header {
			if slices.Contains(values, "agent") {
				t.Errorf("the tool got the agent's %s", name)
			}
		}
	})

	t.Run("what the proxy replaces is not shown as approved", func(t *testing.T) {
		call := with(newCall(t), "X-Added", "agent")
		reply := g.Send(t, with(call, "Openai-Organization", "org_other")).Want(t, 400, "bad_request")
		wantContains(t, "the detail", reply.Problem.Detail, "header_up")
		shown := g.Call(t, "dana", g.Approved(t, call))
		wantEqual(t, "what is bound", fieldsOf(shown), "header content-type=application/json")
		wantEqual(t, "what is dropped", strings.Join(shown.Dropped, " "), "X-Added")
		g.tool.Want(t, call.Path)
	})

	t.Run("a secret is bound by its digest", func(t *testing.T) {
		const secret = "sk_live_hunter2"
		call := newCall(t).With("X-Vault-Token", "hunter2", "X-Extra", secret, "X-Amz-Copy-Source", "sk_live_bucket/key")
		ref := g.Approved(t, call)
		wantEqual(t, "what is bound", fieldsOf(g.Call(t, "dana", ref)), fmt.Sprintf(
			"header content-type=application/json; header x-amz-copy-source=sk_live_bucket/key; %s x-extra=%s; %[1]s x-vault-token=%[3]s",
			approval.Credential, digest(secret), digest("hunter2")))
		g.Send(t, with(call, "X-Vault-Token", "hunter3")).Want(t, 409, "binding_mismatch")
		g.Send(t, call).Want(t, 200, "executed")
		wantEqual(t, "X-Vault-Token", g.tool.Want(t, call.Path, refund)[0].Header.Get("X-Vault-Token"), "hunter2")
	})

	t.Run("in advance", func(t *testing.T) {
		call := newCall(t).With("Stripe-Account", "acct_1", "X-Vault-Token", "hunter2")
		a := g.advance(call)
		a.Headers = map[string]string{"x-http-method": "DELETE"}
		_, err := g.Console("dana").DecideFirst(t.Context(), a)
		testkit.WantProblem(t, err, 400)
		a.Headers = map[string]string{"stripe-account": "acct_1", "x-vault-token": "hunter2"}
		g.decideFirst(t, a)
		g.Send(t, with(call, "Stripe-Account", "acct_2")).Want(t, 409, "binding_mismatch")
		g.Send(t, tried(call, 1)).Want(t, 200, "executed")
		g.tool.Want(t, call.Path, refund)
	})

	t.Run("too many to read", func(t *testing.T) {
		call := newCall(t)
		g.Send(t, with(call, "X-Long", strings.Repeat("x", 33<<10))).Want(t, 400, "bad_request")
		for i := range 101 {
			call = with(call, fmt.Sprint("X-", i), "x")
		}
		g.Send(t, call).Want(t, 400, "bad_request")
		g.tool.Want(t, call.Path)
	})
}

func TestOtherHeadersAreRefusedByName(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders + "other_headers refuse\nbind_header X-Tenant"})
	for _, r := range []testkit.Request{read("/orders/1"), newCall(t)} {
		reply := g.Send(t, r.With("X-Debug", "1", "Cookie", "a=b", "X-Tenant", "a")).Want(t, 400, "bad_request")
		wantContains(t, "the detail", reply.Problem.Detail, ": Cookie, X-Debug.")
	}
	g.tool.Want(t, "")
	g.Send(t, tried(read("/orders/1", "X-Tenant", "a", "Prefer", "wait=1", "X-Forwarded-For", "192.0.2.1"), 1)).Want(t, 200, "forwarded")
}

func TestAListedOverrideIsJudgedAsBothMethods(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders + "tool remove DELETE /orders/* {\ndeny\n}\npass_header X-Http-* X-Original-Url"})
	g.Send(t, read("/orders/1", "X-Http-Method-Override", "delete")).Want(t, 403, "denied")
	g.Send(t, read("/orders/1", "X-Http-Method-Override", "PUT")).Want(t, 428, "pending")
	g.Send(t, read("/orders/1", "X-Http-Method-Override", "GET, DELETE")).Want(t, 428, "pending")
	g.Send(t, read("/orders/1", "X-Original-Url", "/admin")).Want(t, 428, "pending")
	g.tool.Want(t, "")
	g.Send(t, read("/orders/1", "X-Http-Method-Override", "GET")).Want(t, 200, "forwarded")
}
