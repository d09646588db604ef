//go:build containment

package proxy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// The script makes namespaces of its own, which many containers forbid: hence the build tag.
func TestTheThreatModelsScriptContainsAnAgent(t *testing.T) {
	testkit.Need(t, "socat")
	tool := testkit.NewTool(t, nil)
	c := config(tool, "", "")
	c.Site = "bind 127.0.0.1 unix/{{.Dir}}/proxy.sock|0666\n" + c.Site
	w := startWith(t, tool, c)
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "threat-model.md"))
	testkit.Must(t, err)
	script := regexp.MustCompile("(?s)#!/bin/sh\n.*?\n```").FindString(string(page))
	script = w.WriteFile(t, "contain", strings.ReplaceAll(strings.TrimSuffix(script, "```"), "/run/countersign", w.Dir))
	contained := func(args ...string) testkit.Result {
		cmd := w.Command(t, "")
		cmd.Path, cmd.Args = testkit.Need(t, "sh"), append([]string{"sh", script}, args...)
		cmd.Env = []string{"PATH=" + filepath.Dir(testkit.Binary(t)) + ":" + os.Getenv("PATH"), "HOME=" + w.Dir, "COUNTERSIGN_AGENT_TOKEN=" + testkit.Token("bot")}
		return testkit.Run(t, cmd)
	}

	const couldNotConnect = 7
	for _, direct := range []string{tool.URL + "/round", w.ConsoleURL + "/healthz"} {
		contained("curl", "--noproxy", "*", direct).Want(t, couldNotConnect)
	}
	if links := contained("ip", "-o", "link", "show", "up").Want(t, 0, "lo:").Stdout; strings.Count(links, "\n") != 1 {
		t.Errorf("the namespace has %s", links)
	}
	contained("sh", "-c", fmt.Sprint("test -e /proc/", w.PID())).Want(t, 1)
	tool.Want(t, "")
	testkit.Run(t, w.exec(t, "curl", "--noproxy", "*", tool.URL+"/round")).Want(t, 0) // exec alone lets it go round
	tool.Want(t, "/round", "")

	write := []string{"curl", "-sS", "-d", "amount=25", shop + "/refunds"}
	contained(write...).Want(t, 0, `"pending"`)
	w.approvePending(t)
	contained(write...).Want(t, 0, `"ok"`)
	tool.Want(t, "/refunds", "amount=25")
}
