// Package credential tests that a tool's credential reaches the tool, and never the agent.
package credential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// key has characters that JSON, URLs and HTML each escape.
const key = "sk_9fQ2/xL+7mZ&a41Tb=Kd83hWp"

const withKey = `header_up Authorization "Bearer {env.KEY}"`

// gateFor is a gate at which GET is read-only, a POST to /ask waits, and any other is allowed.
func gateFor(tool *testkit.Tool, options, proxy string) string {
	return `countersign api {
		tool read GET /** {
			read_only
		}
		tool ask POST /ask {
			ask
		}
		tool write * /** {
			allow
		}
		` + options + `
		reverse_proxy ` + tool.Addr + ` {
			` + proxy + `
		}
	}
	`
}

func config(site string) testkit.Config {
	return testkit.Config{Site: site, Env: []string{"KEY=" + key}}
}

func get(path string) testkit.Request { return testkit.Request{Method: "GET", Path: path} }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in %.2000s", want, text)
	}
}
