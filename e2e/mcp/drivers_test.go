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
}

// ending is what the client's caller gets: a result, or an error.
type ending struct {
	IsError bool   `json:"is_error"`
	Text    string `json:"text"`
	Error   string `json:"error"`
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

func goClient(t *testing.T, transport *mcp.StreamableClientTransport, revision ...string) *client {
	t.Helper()
	options := &mcp.ClientSessionOptions{ProtocolVersion: cmp.Or(revision...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	c := &client{ends: make(chan ending, 1)}
	c.begin = func(tool, arguments string) {
		var ctx context.Context
		ctx, c.cancel = context.WithCancel(t.Context())
		var values map[string]any // as a framework would hold them
		if err := json.Unmarshal([]byte(arguments), &values); err != nil {
			t.Error(err)
		}
		go func() {
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: values})
			if err != nil {
				c.ends <- ending{Error: err.Error()}
				return
			}
			c.ends <- ending{IsError: result.IsError, Text: result.Content[0].(*mcp.TextContent).Text}
		}()
	}
	return c
}

func typeScriptClient(t *testing.T, major, url string) *client {
	t.Helper()
	testkit.Need(t, "mcp-conformance") // it is installed with the clients
	modules := filepath.Join(testkit.Cache(), "mcp", "node")
	return drive(t, exec.Command(testkit.Need(t, "node"), "testdata/clients/client.mjs", modules, major, url))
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

	c := &client{
		begin:  func(tool, arguments string) { fmt.Fprintf(in, `{"name":%q,"arguments":%s}`+"\n", tool, arguments) },
		cancel: func() { fmt.Fprintln(in, "cancel") },
		ends:   make(chan ending, 1),
	}
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var e ending
			if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
				e.Error = lines.Text()
			}
			c.ends <- e
		}
	}()
	c.want(t, false) // it has connected
	return c
}
