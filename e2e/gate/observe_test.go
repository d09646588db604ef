package gate_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const metricsSite = "http://:{{port \"metrics\"}} {\nmetrics\n}"

func (g rig) get(t *testing.T, url string) testkit.Reply {
	t.Helper()
	return g.Send(t, testkit.Request{Agent: "-", Method: "GET", Path: url})
}

func (g rig) scrape(t *testing.T) string {
	t.Helper()
	return g.get(t, fmt.Sprint("http://127.0.0.1:", g.Port("metrics"))).Want(t, 200, "").Body
}

func (g rig) awaitMetric(t *testing.T, series string, want int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(series, " to be ", want), func() bool {
		_, rest, _ := strings.Cut(g.scrape(t), "\n"+series+" ")
		value, _, _ := strings.Cut(rest, "\n")
		got, err := strconv.ParseFloat(value, 64)
		return err == nil && got == float64(want)
	})
}

func (g rig) wantReadiness(t *testing.T, code int, status string) {
	t.Helper()
	wantContains(t, "readiness", g.get(t, g.ConsoleURL+"/readyz").Want(t, code, "").Body, `"`+status+`"`)
	g.get(t, g.ConsoleURL+"/healthz").Want(t, 200, "")
}

// breakOff ends a reply in the middle for any path with "broken" in it.
func breakOff(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, "ok")
	if strings.Contains(r.URL.Path, "broken") {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

func TestMetricsOutlastAReload(t *testing.T) {
	s := setup{gate: readOnlyOrders + allowPay, tool: breakOff}
	g := start(t, s)
	g.wantReadiness(t, 200, "ok")
	g.awaitMetric(t, `countersign_calls_total{gate="payments",outcome="unknown"}`, 0)

	g.Approved(t, named("secret-1"))
	g.Send(t, named("secret-1")).Want(t, 200, "executed")
	g.Reject(t, "dana", g.Send(t, named("secret-2")).Ref, "No")
	g.Reload(t, s.config(g.tool))
	g.Send(t, named("secret-3")).Want(t, 428, "pending")
	g.Send(t, testkit.Request{Method: "GET", Path: "/orders/secret"}).Want(t, 200, "forwarded")
	g.Send(t, testkit.Request{Agent: "secret"}).Want(t, 401, "unauthenticated")
	<-g.Go(t, testkit.Request{Path: "/pay/broken"})

	for series, want := range map[string]int{
		`requests_total{gate="payments",status="pending"}`:            3,
		`requests_total{gate="payments",status="executed"}`:           2,
		`requests_total{gate="payments",status="forwarded"}`:          1,
		`requests_total{gate="payments",status="unauthenticated"}`:    1,
		`calls_total{gate="payments",outcome="responded"}`:            1,
		`calls_total{gate="payments",outcome="rejected"}`:             1,
		`calls_total{gate="payments",outcome="unknown"}`:              1,
		`decision_seconds_count{decision="approved",gate="payments"}`: 1,
		`decision_seconds_count{decision="rejected",gate="payments"}`: 1,
		`pending_calls`: 1,
		`ready`:         1,
	} {
		g.awaitMetric(t, "countersign_"+series, want)
	}
	if all := g.scrape(t); strings.Contains(all, "secret") || strings.Contains(all, "countersign_commit_seconds_count 0\n") {
		t.Errorf("a label came from a request, or no commit was timed:\n%s", all)
	}
}

func TestLogsHoldNoArgumentsOrCredentials(t *testing.T) {
	s := setup{gate: readOnlyOrders + allowPay + "bind_header X-Account", proxy: "header_up X-Api-Key {env.KEY}", tool: breakOff}
	s.env = []string{"KEY=secret"}
	g := start(t, s)
	config := s.config(g.tool)
	config.Global = "debug\nlog {\noutput file {{.Dir}}/new.log\nformat json\n}"
	// This is the filter that the operations page gives.
	config.Site += "\nlog {\nformat filter {\nrequest>uri delete\nrequest>headers delete\nresp_headers delete\n}\n}"
	g.Reload(t, config)

	send := func(method, path string) testkit.Reply {
		return <-g.Go(t, with(testkit.Request{Method: method, Path: path + "/secret?q=secret", Body: `{"a":"secret"}`}, "X-Account", "secret"))
	}
	send("POST", "/pay").Want(t, 200, "executed")
	send("POST", "/pay/broken")
	send("GET", "/orders/broken")
	send("POST", "/other").Want(t, 428, "pending")
	g.tool.Down()
	send("GET", "/orders").Want(t, 502, "not_sent")
	g.Stop(t)

	file, err := os.ReadFile(g.Dir + "/new.log")
	if err != nil {
		t.Fatal(err)
	}
	for _, message := range []string{"aborting with incomplete response", "a call's outcome is unknown", "the tool did not answer"} {
		wantContains(t, "the log that the reload named", string(file), `"msg":"`+message)
	}
	wantContains(t, "the access log", g.Output(), "handled request")
	for line := range strings.Lines(string(file) + g.Output()) {
		if strings.Contains(line, "secret") || strings.Contains(line, testkit.Token("bot")) {
			t.Errorf("logged: %s", line)
		}
	}
}

func TestTheTraceIDIsInTheEvidence(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders})
	const trace = "0af7651916cd43dd8448eb211c80319c"
	const parent = "00-" + trace + "-b7ad6b7169203331-01"
	call := with(named("traced"), "Traceparent", parent)
	g.Approved(t, call)
	g.Send(t, withBody(call, "{}")).Want(t, 409, "digest_mismatch")
	g.Send(t, call).Want(t, 200, "executed")
	g.Send(t, with(testkit.Request{Method: "GET", Path: "/orders/1"}, "Traceparent", parent)).Want(t, 200, "forwarded")
	g.Send(t, with(named("malformed"), "Traceparent", strings.Replace(parent, "0a", "<a", 1))).Want(t, 428, "pending")

	var traced []string
	for _, e := range g.Events(t, "") {
		if e.TraceID != "" {
			wantEqual(t, "the trace ID", e.TraceID, trace)
			traced = append(traced, string(e.Type))
		}
	}
	wantEqual(t, "the events with a trace ID", strings.Join(traced, " "), "proposed refused started forwarded")
	wantEqual(t, "the tool's traceparent", g.tool.Received("")[0].Header.Get("Traceparent"), parent)
}
