package gate_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestBadInputLeavesEvidenceAndReachesNoTool(t *testing.T) {
	// Everything would run with no approver, so only the refusal keeps it from the tool.
	g := start(t, setup{gate: "tool get_order GET /orders/* {\nread_only\n}\ntool any POST /pay/** {\nallow\n}\nunlisted deny\nmax_body 1000"})
	type request = testkit.Request
	header := func(name, value string) request { return with(request{Body: refund}, name, value) }
	get := func(path string) request { return request{Method: "GET", Path: path} }

	for name, c := range map[string]struct {
		request
		status       int
		code, detail string
	}{
		"no token":            {request{Agent: "-"}, 401, "unauthenticated", "Bearer"},
		"no token, read-only": {request{Agent: "-", Method: "GET", Path: "/orders/1"}, 401, "unauthenticated", "Bearer"},
		"a wrong token":       {request{Agent: "stranger"}, 401, "unauthenticated", "Bearer"},
		"an approver's token": {request{Agent: "dana"}, 401, "unauthenticated", "agent"},

		"an unlisted tool": {request{Path: "/other"}, 403, "denied", "Do not send"},

		"a long call ID":       {request{CallID: strings.Repeat("x", 201)}, 400, "bad_request", "200"},
		"a space in a call ID": {request{CallID: "a b"}, 400, "bad_request", "ASCII"},
		"an empty key":         {header("Idempotency-Key", `""`), 400, "bad_request", "call ID"},

		"a repeated key":         {request{Body: `{"amount":1,"amount":9000}`}, 400, "bad_request", "each key once"},
		"a repeated escaped key": {request{Body: `{"a":{"n":1,"\u006e":2}}`}, 400, "bad_request", "each key once"},
		"not UTF-8":              {request{Body: "{\"a\":\"\xff\"}"}, 400, "bad_request", "UTF-8"},
		"two values":             {request{Body: `{}{}`}, 400, "bad_request", "one JSON value"},
		"cut short":              {request{Body: `{"a":`}, 400, "bad_request", "one JSON value"},
		"too deep":               {request{Body: strings.Repeat("[", 201) + strings.Repeat("]", 201)}, 400, "bad_request", "200"},

		"a dot segment":          {get("/orders/../admin"), 400, "bad_request", "dot segment"},
		"an escaped dot segment": {get("/orders/%2e%2E/admin"), 400, "bad_request", "dot segment"},
		"a doubled slash":        {get("/orders//1"), 400, "bad_request", "doubled slash"},
		"an escaped double":      {get("/orders/%2f1"), 400, "bad_request", "doubled slash"},
		"a raw byte in a query":  {get("/orders/1?q=\xff"), 400, "bad_request", "escaped"},
		"an upgrade":             {with(with(get("/orders/1"), "Upgrade", "websocket"), "Connection", "Upgrade"), 400, "bad_request", "upgraded"},

		"too large":      {request{Body: `"` + strings.Repeat("x", 999) + `"`}, 413, "too_large", "1000 bytes"},
		"compressed":     {header("Content-Encoding", "gzip"), 415, "unsupported_encoding", "Content-Encoding"},
		"JSON in UTF-16": {header("Content-Type", "application/json; charset=utf-16"), 415, "unsupported_encoding", "UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			before := g.refusals(t, c.code)
			c.Path = cmp.Or(c.Path, "/pay/1")
			problem := g.Send(t, c.request).Want(t, c.status, c.code).Problem
			wantEqual(t, "code", problem.Code, c.code)
			wantEqual(t, "status", problem.Status, c.status)
			wantContains(t, "detail", problem.Detail, c.detail)
			wantEqual(t, "the number of refusals in the evidence", g.refusals(t, c.code), before+1)
			g.tool.Want(t, "")
		})
	}

	for name, c := range map[string]struct{ rest, status, code string }{
		"too large, in chunks":         {"Transfer-Encoding: chunked\r\n\r\n3e9\r\n" + strings.Repeat("x", 1001) + "\r\n0\r\n\r\n", "413", "too_large"},
		"too large, before it is sent": {"Content-Length: 999999999999\r\nExpect: 100-continue\r\n\r\n", "413", "too_large"},
		"a broken chunk":               {"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\nzz\r\n", "400", "bad_request"},
		"two call IDs":                 {"Countersign-Call-Id: a\r\nCountersign-Call-Id: b\r\n\r\n", "400", "bad_request"},
		"two content types":            {"Content-Type: text/plain\r\nContent-Type: application/json\r\n\r\n", "400", "bad_request"},
	} {
		t.Run(name, func(t *testing.T) {
			before := g.refusals(t, c.code)
			wantEqual(t, "the answer", answerOn(t, g.begin(t, "bot", "/pay/1", c.rest)), c.status+" "+c.code)
			wantEqual(t, "the number of refusals in the evidence", g.refusals(t, c.code), before+1)
			g.tool.Want(t, "")
		})
	}

	t.Run("an odd path that could be another tool is not read-only", func(t *testing.T) {
		for _, path := range []string{"/orders/1;x%2Fdelete", "/orders/1%2Fdelete"} {
			g.Send(t, get(path)).Want(t, 428, "pending")
		}
		g.tool.Want(t, "")
	})

	t.Run("at the limits", func(t *testing.T) {
		for _, body := range []string{`"` + strings.Repeat("x", 998) + `"`, strings.Repeat("[", 200) + strings.Repeat("]", 200)} {
			g.Send(t, request{Path: "/pay/1", Body: body}).Want(t, 200, "executed")
		}
	})
	g.Check(t)
}

func TestAnAgentHasOnlySoManyPendingCalls(t *testing.T) {
	g := start(t, setup{gate: "max_pending 2"})
	first := g.Send(t, named("a")).Want(t, 428, "pending").Ref
	g.Send(t, named("b")).Want(t, 428, "pending")
	g.Send(t, named("c")).Want(t, 429, "too_many_pending")
	wantEqual(t, "the number of refusals", g.refusals(t, "too_many_pending"), 1)

	g.Send(t, named("b")).Want(t, 428, "pending")
	g.Send(t, testkit.Request{Agent: "bot2", Path: "/c"}).Want(t, 428, "pending")
	g.Reject(t, "dana", first, "No")
	g.Send(t, named("c")).Want(t, 428, "pending")
	g.tool.Want(t, "")
}

func TestAReadOnlyBodyIsParsedOnlyIfARuleReadsIt(t *testing.T) {
	g := start(t, setup{gate: "tool search POST /search {\nread_only\n}\n" +
		"tool query POST /query {\nread_only\nask `args.limit > 100`\n}"})
	const twice = `{"limit":1,"limit":9000}`
	g.Send(t, testkit.Request{Path: "/query", Body: twice}).Want(t, 400, "bad_request")
	g.tool.Want(t, "/query")
	g.Send(t, testkit.Request{Path: "/search", Body: twice}).Want(t, 200, "forwarded")
	g.tool.Want(t, "/search", twice)
}
