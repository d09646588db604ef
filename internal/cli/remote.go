package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
)

// remote is the flags of a command that talks to a running console.
type remote struct {
	url       string
	tokenFile string
	timeout   time.Duration
	json      bool
}

// remoteFlags gives cmd --url, --token-file, --timeout and --json. There is no
// flag for the token itself, which other users could read in the process list.
func remoteFlags(cmd *cobra.Command) *remote { return remoteFlagsWith(cmd, 30*time.Second) }

// upkeepFlags is remoteFlags for work that goes through the whole store before it answers.
func upkeepFlags(cmd *cobra.Command) *remote { return remoteFlagsWith(cmd, 30*time.Minute) }

func remoteFlagsWith(cmd *cobra.Command, timeout time.Duration) *remote {
	var r remote
	cmd.Flags().StringVar(&r.url, "url", "", "the console's `URL` (default $COUNTERSIGN_URL, or http://"+defaultConsole+")")
	cmd.Flags().StringVar(&r.tokenFile, "token-file", "", "read the token from `FILE` (default: the token in $COUNTERSIGN_TOKEN)")
	cmd.Flags().DurationVar(&r.timeout, "timeout", timeout, "give up if the console sends nothing for this `DURATION`; 0 waits for ever")
	cmd.Flags().BoolVar(&r.json, "json", false, "print JSON")
	return &r
}

func (r *remote) client() (*api.Client, error) {
	address := cmp.Or(r.url, os.Getenv("COUNTERSIGN_URL"), "http://"+defaultConsole)
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, unusable("%q is not the URL of a console: write it as https://approvals.example.com", address)
	}
	if r.timeout < 0 {
		return nil, unusable("--timeout can't be negative")
	}
	token := strings.TrimSpace(os.Getenv("COUNTERSIGN_TOKEN"))
	if r.tokenFile != "" {
		if token, err = readToken(r.tokenFile); err != nil {
			return nil, exit(exitUnusable, err)
		}
	}
	if token == "" {
		return nil, unusable("no token: set COUNTERSIGN_TOKEN, or give --token-file")
	}
	return &api.Client{URL: strings.TrimSuffix(strings.TrimRight(address, "/"), api.Prefix), Token: token, MaxSilence: r.timeout}, nil
}

// printJSON is what --json prints. It too may end up on a terminal.
func printJSON(w io.Writer, v any) error {
	var content strings.Builder
	enc := json.NewEncoder(&content)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.VisibleJSON(content.String()))
	return err
}

// isTerminal reports whether a command's input or output is a terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
