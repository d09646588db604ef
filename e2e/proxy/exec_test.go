//go:build unix

package proxy_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// exec prepares "countersign exec" in an approver's shell. That has only these variables,
// so that a client finds no real credential, proxy or endpoint.
func (w *world) exec(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := w.Command(t, "", append([]string{"exec"}, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(w.Dir, "agent"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"COUNTERSIGN_PROXY=" + w.URL, "COUNTERSIGN_AGENT_TOKEN=" + testkit.Token("bot"), "COUNTERSIGN_TOKEN=" + testkit.Token("dana"),
	}
	return cmd
}

func (w *world) approvePending(t *testing.T) {
	t.Helper()
	calls := w.Calls(t, api.Filter{State: "pending"})
	if len(calls) != 1 {
		t.Fatalf("%d calls are pending, want 1", len(calls))
	}
	if call := w.Call(t, "dana", calls[0].Ref); len(call.Dropped) > 0 {
		t.Errorf("the approver is warned that %v are dropped", call.Dropped)
	}
	w.Approve(t, "dana", calls[0].Ref)
}

// Each client is given a method and a URL, and prints the status. None knows of a proxy or a CA.
func TestClientsReadAndWriteUnchanged(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "gql-cli") // it is installed with the Python clients
	python := filepath.Join(testkit.Cache(), "sdks", "python", "bin", "python")
	inPython := func(module, body string) []string {
		return []string{python, "-c", fmt.Sprintf(`import sys, %s as http
print(http.request(sys.argv[1], sys.argv[2], %s=b"amount=25" if sys.argv[1] == "POST" else None, headers={"Authorization": "Bearer placeholder"}).status_code)`, module, body)}
	}
	goClient := filepath.Join(t.TempDir(), "client")
	testkit.Run(t, exec.Command("go", "build", "-o", goClient, "./testdata/client")).Want(t, 0)
	testkit.Need(t, "curl")
	curl := func(version string) []string {
		return []string{"sh", "-c", `[ "$0" = POST ] && body=-damount=25; curl ` + version + ` -sS -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer placeholder' $body "$1"`}
	}
	for name, command := range map[string][]string{
		"curl": curl(""), "curl in HTTP 1.1": curl("--http1.1"), "requests": inPython("requests", "data"), "httpx": inPython("httpx", "content"), "Go": {goClient},
		"fetch": {testkit.Need(t, "node"), "--input-type=module", "-e", `const [, method, url] = process.argv;
			console.log((await fetch(url, {method, body: method == "POST" ? "amount=25" : undefined, headers: {Authorization: "Bearer placeholder"}})).status)`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, nil, "", "other_headers bind")
			run := func(method, url, status string) {
				t.Helper()
				if got := testkit.Run(t, w.exec(t, append(command[:len(command):len(command)], method, url)...)).Want(t, 0); strings.TrimSpace(got.Stdout) != status {
					t.Fatalf("%s %s: %+v, want %s", method, url, got, status)
				}
			}
			run("GET", shop+"/orders", "200")
			run("GET", "http://api.shop.test/orders", "200")
			run("POST", shop+"/refunds", "428")
			w.tool.Want(t, "/refunds")
			w.approvePending(t)
			run("POST", shop+"/refunds", "200")
			for _, got := range w.tool.Want(t, "", "", "", "amount=25") {
				says(t, got.Header.Get("Authorization"), toolKey)
			}
			w.Check(t)
		})
	}
}

func TestBoto3ReadsAndWritesUnchanged(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "gql-cli")
	tool := testkit.NewTool(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "GET" {
			fmt.Fprint(w, "stored")
		}
	}))
	w := startWith(t, tool, testkit.Config{Site: `countersign_proxy
	countersign s3 {
		for_host s3.test
		errors aws
		other_headers bind
		tool read GET /** {
			read_only
		}
		credential aws {
			access_key_id AKIATESTONLYTHEGATE0
			secret_access_key ` + toolKey + `
			region us-east-1
			service s3
		}
		reverse_proxy ` + tool.Addr + `
	}`})
	run := func(code string) testkit.Result {
		cmd := w.exec(t, filepath.Join(testkit.Cache(), "sdks", "python", "bin", "python"), "-c", `import boto3; s3 = boto3.client("s3"); `+code)
		cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL=https://s3.test", "AWS_ACCESS_KEY_ID=placeholder", "AWS_SECRET_ACCESS_KEY=placeholder",
			"AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true")
		return testkit.Run(t, cmd)
	}
	const put = `s3.put_object(Bucket="notes", Key="a.txt", Body=b"new text")`
	run(`print(s3.get_object(Bucket="notes", Key="a.txt")["Body"].read())`).Want(t, 0, "stored")
	run(put).Want(t, 1, "Countersign (pending)")
	tool.Want(t, "", "")
	w.approvePending(t)
	run(put).Want(t, 0)
	got := tool.Received("/notes/a.txt")
	if len(got) != 2 || strings.Contains(fmt.Sprint(got), "placeholder") {
		t.Fatalf("the tool got %+v", got)
	}
	says(t, got[1].Body, "new text")
	says(t, got[1].Header.Get("Authorization"), "Credential=AKIATESTONLYTHEGATE0/")
}

func TestExecGivesTheCommandNoPersonsToken(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "", "")
	cmd := w.exec(t, "env")
	other := identity.NewToken()
	cmd.Env = append(cmd.Env, "COPY=Bearer "+testkit.Token("dana"), "ERIN="+other, "KEPT=cs_test_a1", "https_proxy=http://old.invalid", "No_Proxy=.test")
	got := testkit.Run(t, cmd).Want(t, 0, "KEPT=cs_test_a1", "not this agent's: COPY, ERIN\n", "\nno_proxy=localhost,")
	for _, gone := range []string{testkit.Token("dana"), other, "COUNTERSIGN_TOKEN", "old.invalid", "=.test"} {
		if strings.Contains(got.Stdout+got.Stderr, gone) {
			t.Errorf("the command has %s", gone)
		}
	}
	testkit.Run(t, w.exec(t, "--token-file", w.WriteFile(t, "dana.token", testkit.Token("dana")), "touch", "ran")).Want(t, 125, "no agent with this token")
	testkit.Run(t, w.exec(t, "--proxy", w.ConsoleURL, "touch", "ran")).Want(t, 125, "not a site with countersign_proxy")
	testkit.Run(t, w.exec(t, "--proxy", fmt.Sprint("http://127.0.0.1:", testkit.Port(t)), "touch", "ran")).Want(t, 125, "can't be reached")
	w.Run(t, "dana", "exec", "--proxy", w.URL, "touch", "ran").Want(t, 2, "no token")
	if _, err := os.Stat(filepath.Join(w.Dir, "ran")); err == nil {
		t.Error("the command ran")
	}
}

func TestExecPassesOnInputSignalsAndTheExitStatus(t *testing.T) {
	t.Parallel()
	w := start(t, nil, "", "")
	cmd := w.exec(t, "--", "sh", "-c", "cat; exit 7")
	cmd.Stdin = strings.NewReader("typed")
	testkit.Run(t, cmd).Want(t, 7, "typed")
	testkit.Run(t, w.exec(t, "no-such-program")).Want(t, 127)
	testkit.Run(t, w.exec(t, "./Caddyfile")).Want(t, 126)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
		p := testkit.Spawn(t, w.exec(t, "sh", "-c", fmt.Sprintf(`trap "exit %d" %[1]d; echo ready; while :; do sleep 0.05; done`, int(signal))))
		p.Await(t, "ready")
		p.Signal(signal)
		if status := p.Wait(t); status != int(signal) {
			t.Errorf("%v gave status %d", signal, status)
		}
	}
}

func TestExecStillTrustsWhatWasTrusted(t *testing.T) {
	t.Parallel()
	model := testkit.NewTool(t, nil)
	secure := httptest.NewTLSServer(model)
	defer secure.Close()
	w := start(t, nil, fmt.Sprint("tunnel ", secure.Listener.Addr()), "")
	root := w.WriteFile(t, "roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))

	both := []string{"--no-proxy=", testkit.Need(t, "curl"), "-sSf", shop + "/orders", secure.URL + "/chat"}
	testkit.Run(t, w.exec(t, both...)).Want(t, 60) // curl's status for a certificate that it does not trust
	model.Want(t, "")
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE"} {
		cmd := w.exec(t, both...)
		cmd.Env = append(cmd.Env, name+"="+root)
		testkit.Run(t, cmd).Want(t, 0)
	}
	model.Want(t, "/chat", "", "")
	w.tool.Want(t, "/orders", "", "", "")

	const debians = "/etc/ssl/certs/ca-certificates.crt"
	if system, err := os.ReadFile(debians); err == nil {
		bundle := testkit.Run(t, w.exec(t, "sh", "-c", `cat "$REQUESTS_CA_BUNDLE"`)).Want(t, 0, w.ca(t)).Stdout
		if got, want := strings.Count(bundle, "BEGIN"), strings.Count(string(system), "BEGIN")+1; got != want {
			t.Errorf("the bundle has %d roots, want %d", got, want)
		}
	}
}

func TestTheProxyItselfMaySpeakTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	testkit.Must(t, err)
	tool := testkit.NewTool(t, nil)
	c := config(tool, "", "")
	c.Site, c.Sites, c.Global = "", `https://:{{port "tls"}} {`+"\ntls cert.pem key.pem"+c.Site+"\n}", "servers {\nprotocols h1\n}"
	w := &world{Gate: testkit.New(t, c), tool: tool}
	w.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	root := w.WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	w.Start(t)
	for _, origin := range []string{shop, "http://api.shop.test"} {
		cmd := w.exec(t, "--proxy", fmt.Sprint("https://127.0.0.1:", w.Port("tls")), testkit.Need(t, "curl"), "-sSf", "--proxy-cacert", root, origin+"/orders")
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+root)
		testkit.Run(t, cmd).Want(t, 0, `"ok"`)
	}
	tool.Want(t, "/orders", "", "")
}

func TestServeAndInitPrintTheCommandThatWorks(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"serve", "init"} {
		tool, g := testkit.NewTool(t, nil), testkit.New(t, testkit.Config{})
		testkit.Must(t, os.Remove(filepath.Join(g.Dir, "Caddyfile")))
		p := testkit.Spawn(t, g.Command(t, "", how, "--proxy", "--upstream", tool.URL, "--tunnel", "*.model.test",
			"--listen", strings.TrimPrefix(g.URL, "http://"), "--console", strings.TrimPrefix(g.ConsoleURL, "http://")))
		line := p.Await(t, `(?m)^  (\S+ exec .* --) COMMAND$`)[1]
		if how == "init" {
			g.Start(t)
		}
		run := func(script string) string {
			cmd := g.Command(t, "")
			cmd.Path, cmd.Args = testkit.Need(t, "sh"), []string{"sh", "-c", script}
			return testkit.Run(t, cmd).Want(t, 0).Stdout
		}
		write := line + " curl -sS -d a=1 " + tool.URL + "/refunds"
		ref := regexp.MustCompile(`"ref":"([^"]+)"`).FindStringSubmatch(run(write))[1]
		tool.Want(t, "")
		const approver = "--token-file=countersign-data/approver.token"
		binding := gjson.Get(g.Run(t, "", "show", ref, "--json", approver).Stdout, "binding").Str
		g.Run(t, "", "approve", ref, "--binding", binding, approver).Want(t, 0)
		says(t, run(write), `"ok"`)
		tool.Want(t, "", "a=1")
	}
}

func TestEachPresetLoadsAsAProxy(t *testing.T) {
	t.Parallel()
	for preset, host := range map[string]string{"stripe": "api.stripe.com", "github": "github.com", "s3": "s3.us-east-1.amazonaws.com"} {
		g := testkit.New(t, testkit.Config{Env: []string{"AWS_ACCESS_KEY_ID=AKIATESTONLYTHEGATE0", "AWS_SECRET_ACCESS_KEY=" + toolKey}})
		testkit.Must(t, os.Remove(filepath.Join(g.Dir, "Caddyfile")))
		g.Run(t, "", "init", "--tunnel", "a.test").Want(t, 2, "needs --proxy")
		g.Run(t, "", "init", "--preset", preset, "--proxy", "--tunnel", host+".test,https://b.test").Want(t, 2, "no scheme")
		g.Run(t, "", "init", "--preset", preset, "--proxy").Want(t, 0, " exec --token-file")
		g.Run(t, "", "fmt").Want(t, 0, "for_host "+host)
		g.Run(t, "", "validate").Want(t, 0)
		g.Run(t, "", "explain", "--cases", "cases.jsonl").Want(t, 0)
	}
}
