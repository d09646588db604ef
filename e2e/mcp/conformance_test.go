package mcp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// everythingServer returns the path of the Go SDK's conformance server, which is a tool in go.mod.
func everythingServer(t *testing.T) string {
	t.Helper()
	return strings.TrimSpace(testkit.Run(t, exec.Command("go", "tool", "-n", "everything-server")).Want(t, 0).Stdout)
}

// listen runs a server that is given its port, until the test ends.
func listen(t *testing.T, command func(port int) *exec.Cmd) (addr string) {
	t.Helper()
	port := testkit.Port(t)
	addr = fmt.Sprint("127.0.0.1:", port)
	testkit.Spawn(t, command(port))
	testkit.Eventually(t, "a server at "+addr, func() bool {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
	return addr
}

var scenarioLine = regexp.MustCompile(`(?m)^[✓✗] \S+: \d+ passed, \d+ failed.*$`)

// score runs the suite, and returns its line for each scenario, scored or not.
func score(t *testing.T, url, revision string) []string {
	t.Helper()
	cmd := exec.Command(testkit.Need(t, "mcp-conformance"), "server", "--url", url, "--requirements", revision)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testkit.Need(t, "node"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	return scenarioLine.FindAllString(testkit.Run(t, cmd).Want(t, 0).Stdout, -1)
}

// verdicts leaves out how many checks a scenario made, which is fewer where a reply is JSON and no stream.
// It also leaves out the unscored scenario that wants a missing Mcp-Param header refused.
func verdicts(lines []string) (kept []string) {
	for _, line := range lines {
		if verdict, _, _ := strings.Cut(line, ":"); !strings.HasSuffix(verdict, "http-custom-header-server-validation") {
			kept = append(kept, verdict)
		}
	}
	return kept
}

// approveAll approves every call as it comes, until the test ends.
func approveAll(t *testing.T, g *testkit.Gate) {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	t.Cleanup(func() { stop(); <-stopped })
	dana := g.Console("dana")
	go func() {
		defer close(stopped)
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			page, _ := dana.Calls(ctx, api.Filter{State: "pending"})
			for _, c := range page.Calls {
				_, err := dana.Decide(ctx, c.Ref, api.Decision{Decision: "approve", Binding: c.Binding})
				if p, ok := errors.AsType[*api.Problem](err); ok && p.Code == "revoked" {
					continue // the suite has just cancelled its task
				}
				if err != nil && ctx.Err() == nil {
					t.Errorf("approving %s: %v", c.Ref, err)
				}
			}
		}
	}()
}

func TestConformance(t *testing.T) {
	testkit.Need(t, "mcp-conformance")
	binary := everythingServer(t)
	for revision, stateless := range map[string]bool{"2025-11-25": false, "2026-07-28": true} {
		t.Run(revision, func(t *testing.T) {
			// Scenarios add tools and prompts, so each run has a server of its own.
			server := func(t *testing.T) string {
				return listen(t, func(port int) *exec.Cmd {
					return exec.Command(binary, fmt.Sprint("-http=127.0.0.1:", port), fmt.Sprint("-stateless=", stateless))
				})
			}
			direct := score(t, "http://"+server(t)+"/mcp", revision)
			if len(direct) < 30 {
				t.Fatalf("the suite ran only %q", direct)
			}

			for name, options := range map[string]string{"allow": "tool * {\nallow\n}", "ask": "", "ask with resume": "resume", "ask through stdio": ""} {
				t.Run(name, func(t *testing.T) {
					effect, _, _ := strings.Cut(name, " ")
					// The suite can't be given a header, and some scenarios drop the URL's query.
					c := testkit.Config{Site: "countersign tools {\nmcp\nstdio " + binary + "\n}"}
					if !strings.HasSuffix(name, "stdio") {
						c = config(server(t), options)
					}
					c.Site = `request_header Countersign-Token {{token "bot"}}` + "\n" + c.Site
					g := testkit.Start(t, c)
					if effect == "ask" {
						approveAll(t, g)
					}
					gated := score(t, g.URL+"/mcp", revision)
					want := direct
					if options == "resume" && stateless {
						// The server has no tasks, so those scenarios, which are not scored, now try the gate's.
						says(t, strings.Join(gated, "\n"), "✓ tasks-wire-fields", "✓ tasks-request-state-removal")
						ofTasks := func(line string) bool { return strings.Contains(line, " tasks-") }
						want, gated = slices.DeleteFunc(slices.Clone(direct), ofTasks), slices.DeleteFunc(gated, ofTasks)
					}
					if strings.HasSuffix(name, "stdio") {
						want, gated = verdicts(direct), verdicts(gated)
					}
					if diff := cmp.Diff(want, gated); diff != "" {
						t.Errorf("the score differs through the gate (-direct +gated):\n%s", diff)
					}

					responded := 0
					for _, c := range g.Calls(t, api.Filter{State: "responded"}) {
						if c.Effect == effect {
							responded++
						}
					}
					for _, c := range g.Calls(t, api.Filter{}) {
						// That tool closes its stream, and with no event store its reply is lost.
						// The suite cancels some tasks of the other.
						if c.State != "responded" && c.Tool != "test_reconnection" && (options != "resume" || c.Tool != "slow_compute") {
							t.Errorf("a call of %s is %s", c.Tool, c.State)
						}
					}
					checks := g.Check(t)
					t.Logf("%d scenarios, %d calls; %v", len(gated), responded, checks)
					if responded < 10 || checks["bytes_identical"] != "PASS" || checks["at_most_once"] != "PASS" {
						t.Error("the suite's calls are not in the evidence")
					}
				})
			}
		})
	}
}
