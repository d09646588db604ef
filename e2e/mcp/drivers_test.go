package mcp_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// A client is a connected official client, which makes one call at a time.
type client struct {
	begin  func(tool, arguments string)
	cancel func()
	ends   chan ending

	progress chan string // the messages of progress notifications
	watching bool        // calls ask for those
	verbatim bool        // the Go client keeps the order of the arguments, as the others always do
}

func newClient() *client {
	return &client{ends: make(chan ending, 1), progress: make(chan string, 100)}
}

// ending is what the client's caller gets: a result, or an error.
type ending struct {
	IsError bool   `json:"is_error"`
	Text    string `json:"text"`
	Error   string `json:"error"`

	Progress string `json:"progress"` // if set, this is a notification, and the call goes on
}

func (c *client) end(t *testing.T) ending {
	t.Helper()
	select {
	case e := <-c.ends:
		return e
	case <-time.After(testkit.Patience):
		t.Fatal("the client did not answer")
		panic("unreachable")
	}
}

// want checks that the call ends with a result that says each text.
func (c *client) want(t *testing.T, isError bool, texts ...string) {
	t.Helper()
	e := c.end(t)
	if e.Error != "" || e.IsError != isError {
		t.Fatalf("the call ended with %+v", e)
	}
	says(t, e.Text, texts...)
}

func goClient(t *testing.T, transport mcp.Transport, revision ...string) *client {
	t.Helper()
	options := &mcp.ClientSessionOptions{ProtocolVersion: cmp.Or(revision...)}
	c := newClient()
	onProgress := func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { c.progress <- r.Params.Message }
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{ProgressNotificationHandler: onProgress}).Connect(t.Context(), transport, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	if _, err := session.ListTools(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	c.begin = func(tool, arguments string) {
		var ctx context.Context
		ctx, c.cancel = context.WithCancel(t.Context())
		var values map[string]any // as a framework would hold them
		if err := json.Unmarshal([]byte(arguments), &values); err != nil {
			t.Error(err)
		}
		params := &mcp.CallToolParams{Name: tool, Arguments: values}
		if c.verbatim {
			params.Arguments = json.RawMessage(arguments)
		}
		if c.watching {
			params.Meta = mcp.Meta{"progressToken": "watched"}
		}
		go func() {
			result, err := session.CallTool(ctx, params)
			if err != nil {
				c.ends <- ending{Error: err.Error()}
				return
			}
			var texts []string
			for _, item := range result.Content {
				texts = append(texts, item.(*mcp.TextContent).Text)
			}
			c.ends <- ending{IsError: result.IsError, Text: strings.Join(texts, "\n")}
		}()
	}
	return c
}

// nodeClient runs a script in testdata/clients.
func nodeClient(t *testing.T, script string, args ...string) *client {
	t.Helper()
	testkit.Need(t, "mcp-conformance") // it is installed with the clients
	modules := filepath.Join(testkit.Cache(), "mcp", "node")
	return drive(t, exec.Command(testkit.Need(t, "node"), append([]string{"testdata/clients/" + script, modules}, args...)...))
}

func pythonClient(t *testing.T, major, url string) *client {
	t.Helper()
	testkit.Need(t, "mcp-proxy") // it is installed with the clients
	python := filepath.Join(testkit.Cache(), "mcp", "python"+major, "bin", "python")
	return drive(t, exec.Command(python, "testdata/clients/client.py", url))
}

// drive runs one of the programs in testdata/clients.
func drive(t *testing.T, cmd *exec.Cmd) *client {
	t.Helper()
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, stdout := io.Pipe()
	cmd.Stdout, cmd.Env = stdout, append(os.Environ(), "OTEL_SDK_DISABLED=true")
	testkit.Spawn(t, cmd)
	t.Cleanup(func() { in.Close(); out.Close() })

	c := newClient()
	c.begin = func(tool, arguments string) {
		fmt.Fprintf(in, `{"name":%q,"arguments":%s,"watched":%t}`+"\n", tool, arguments, c.watching)
	}
	c.cancel = func() { fmt.Fprintln(in, "cancel") }
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var e ending
			if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
				e.Error = lines.Text()
			}
			if e.Progress != "" {
				c.progress <- e.Progress
			} else {
				c.ends <- e
			}
		}
	}()
	c.want(t, false) // it has connected
	return c
}
