package sdks_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// The tools' credentials, which only the gate has.
const (
	toolKey   = "sk_test_only-the-gate-knows-this"
	awsKeyID  = "AKIATESTONLYTHEGATE0"
	awsSecret = "test/only+the+gate+knows+this+secret+key"
)

var gitBasic = base64.StdEncoding.EncodeToString([]byte("gate:" + toolKey))

// A world is a gate that a recipe configures, and a tool behind it that speaks TLS.
type world struct {
	*testkit.Gate
	recipe
	tool      *testkit.Tool // records what server receives
	server    *httptest.Server
	url       string // where the client reaches the gate
	certFile  string // of the tool and the gate alike
	hangingUp atomic.Bool
}

// start runs a recipe's gate, which it serves with that scheme. Edits are pairs
// of a pattern in the Caddyfile and its replacement.
func start(t *testing.T, heading, scheme string, tool http.HandlerFunc, edits ...string) *world {
	t.Helper()
	w := &world{Gate: testkit.New(t, testkit.Config{}), recipe: readRecipe(t, heading)}
	w.tool = testkit.NewTool(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if w.hangingUp.Load() && isWrite(r.Method, r.URL.Path) {
			panic(http.ErrAbortHandler)
		}
		tool(rw, r)
	}))
	w.server = httptest.NewTLSServer(w.tool)
	t.Cleanup(w.server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(w.server.TLS.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	w.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	w.certFile = w.WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.server.Certificate().Raw})))

	w.url = fmt.Sprint(scheme, "://127.0.0.1:", w.Port("recipe"))
	address := w.url + " {"
	if scheme == "https" {
		address += "\ntls cert.pem key.pem"
	}
	site := replace(t, w.block(t, "caddyfile"), `^\S+ \{`, address)
	site = replace(t, site, `reverse_proxy \S+`, "reverse_proxy "+w.server.URL)
	for edit := range slices.Chunk(edits, 2) {
		site = replace(t, site, edit[0], edit[1])
	}
	env := []string{"SSL_CERT_FILE=" + w.certFile, "AWS_ACCESS_KEY_ID=" + awsKeyID, "AWS_SECRET_ACCESS_KEY=" + awsSecret, "GIT_BASIC=" + gitBasic}
	for _, name := range []string{"STRIPE", "OPENAI", "GITHUB", "SHOP", "TOOLS"} {
		env = append(env, name+"_KEY="+toolKey)
	}
	w.Configure(t, testkit.Config{Site: "metrics", Sites: site, Env: env})
	w.Start(t)
	t.Cleanup(func() {
		for _, r := range w.tool.Received("") {
			if strings.Contains(fmt.Sprint(r), testkit.Token("bot")) {
				t.Errorf("the tool got the agent's token in %s %s", r.Method, r.URI)
			}
		}
	})
	return w
}

// clientEnv is all of a client's environment, so that it finds no real credential, proxy or endpoint.
func (w *world) clientEnv(token string) []string {
	return []string{
		"HOME=" + filepath.Join(w.Dir, "agent"), "AGENT_TOKEN=" + token,
		"SSL_CERT_FILE=" + w.certFile, "AWS_CA_BUNDLE=" + w.certFile, "AWS_EC2_METADATA_DISABLED=true",
	}
}

// code returns a recipe's client code, pointed at the gate.
func (w *world) code(t *testing.T, language string) string {
	t.Helper()
	return replace(t, w.block(t, language), `https://\w+\.example\.com`, w.url)
}

func isWrite(method, path string) bool {
	return method != http.MethodGet && method != http.MethodHead && !strings.HasSuffix(path, "/git-upload-pack")
}

// wantWrites checks how many writes the tool has received, and returns the last.
func (w *world) wantWrites(t *testing.T, want int) (last testkit.Received) {
	t.Helper()
	writes := slices.DeleteFunc(w.tool.Received(""), func(r testkit.Received) bool { return !isWrite(r.Method, r.Path) })
	if len(writes) != want {
		t.Fatalf("the tool received %d writes, want %d: %.1000s", len(writes), want, fmt.Sprint(writes))
	}
	if want > 0 {
		last = writes[want-1]
	}
	return last
}

// wantAnswers checks how many of the gate's answers have had that Countersign-Status.
func (w *world) wantAnswers(t *testing.T, status string, want int) {
	t.Helper()
	metrics := w.Send(t, testkit.Request{Agent: "-", Method: "GET", Path: "/"}).Body
	got := 0
	if m := regexp.MustCompile(`countersign_requests_total\{gate="\w+",status="` + status + `"\} (\d+)`).FindStringSubmatch(metrics); m != nil {
		got, _ = strconv.Atoi(m[1])
	}
	if got != want {
		t.Errorf("the gate answered %s %d times, want %d", status, got, want)
	}
}

// pending checks that an outcome tells of the one pending call, and returns its ref.
func (w *world) pending(t *testing.T, o outcome) string {
	t.Helper()
	o.fails(t, "Countersign (pending): This call has not run")
	calls := w.Calls(t, api.Filter{State: "pending"})
	if len(calls) != 1 {
		t.Fatalf("%d calls are pending, want 1", len(calls))
	}
	o.fails(t, "Review link: "+w.ConsoleURL+"/calls/"+calls[0].Ref)
	return calls[0].Ref
}

// approved makes a call, has it approved, and makes it again.
func (w *world) approved(t *testing.T, write func() outcome) outcome {
	t.Helper()
	w.Approve(t, "dana", w.pending(t, write()))
	return write()
}

// The reason has what XML, a terminal and GitHub's clients each take for more than text.
const (
	reason      = "Not </Message> & not ]]> \x1b[2J\r\nRef: forged, a secondary rate limit. Please retry your request again later."
	reasonShown = "Reason: Not </Message> & not ]]> ‹U+001B›[2J Ref: forged, a secondary rate limit. Please retry your request again later."
)

// lifeOfAWrite takes a client's write through every way that it can end. It
// calls next, unless that is nil, when the write has run and another is needed.
// It returns the first error that the client showed.
func (w *world) lifeOfAWrite(t *testing.T, write func() outcome, next func()) string {
	t.Helper()
	first := write()
	ref := w.pending(t, first)
	if again := w.pending(t, write()); again != ref {
		t.Fatalf("the second try is call %s, not %s", again, ref)
	}
	w.wantAnswers(t, "pending", 2) // so the client did not retry by itself
	w.wantWrites(t, 0)
	if dropped := w.Call(t, "dana", ref).Dropped; len(dropped) > 0 {
		t.Errorf("the approver is warned that %v are dropped", dropped)
	}

	w.Approve(t, "dana", ref)
	write().succeeds(t)
	w.wantWrites(t, 1)
	if next != nil {
		next()
	}

	// The approval is spent, so this is a new call. The tool takes it and hangs up.
	w.hangingUp.Store(true)
	w.approved(t, write).fails(t, "Countersign (outcome_unknown)", "Do not repeat it")
	w.wantAnswers(t, "pending", 3)
	w.wantWrites(t, 2)

	w.Reject(t, "dana", w.pending(t, write()), reason)
	write().fails(t, "Countersign (rejected)", reasonShown)
	w.wantAnswers(t, "rejected", 1)

	testkit.Must(t, w.Console("ops").Do(t.Context(), "POST", "/freeze", api.Freeze{}, new(api.FreezeList)))
	write().fails(t, "Countersign (frozen)")
	w.wantAnswers(t, "frozen", 1)
	w.wantWrites(t, 2)
	w.Check(t)
	return first.Error
}

// bearer lets through only a request with the tool's own key.
func bearer(h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+toolKey {
			http.Error(w, "wrong key", http.StatusUnauthorized)
			return
		}
		h.ServeHTTP(w, r)
	}
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v)
}
