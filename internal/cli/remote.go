package cli

import (
	"cmp"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
)

// remote is the flags of a command that talks to a running console.
type remote struct {
	url       string
	tokenFile string
	timeout   time.Duration
}

// The defaults of --timeout.
const (
	usualTimeout  = 30 * time.Second
	upkeepTimeout = 30 * time.Minute // for work that reads the whole store before it answers
)

// remoteCommand makes cmd call run with a client of the console that its flags name.
func remoteCommand(cmd *cobra.Command, timeout time.Duration, run func(client *api.Client, args []string) error) *cobra.Command {
	remote := remoteFlags(cmd, timeout)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		client, err := remote.client()
		if err != nil {
			return err
		}
		return run(client, args)
	}
	return cmd
}

// remoteFlags gives cmd --url, --token-file, --timeout and --json. There is no
// flag for the token itself, which other users could read in the process list.
func remoteFlags(cmd *cobra.Command, timeout time.Duration) *remote {
	var r remote
	cmd.Flags().StringVar(&r.url, "url", "", "the console's `URL` (default $COUNTERSIGN_URL, or http://"+defaultConsole+")")
	cmd.Flags().StringVar(&r.tokenFile, "token-file", "", "read the token from `FILE` (default: the token in $COUNTERSIGN_TOKEN)")
	cmd.Flags().DurationVar(&r.timeout, "timeout", timeout, "give up if the console sends nothing for this `DURATION`; 0 waits for ever")
	jsonFlag(cmd)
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
		token, err = readToken(r.tokenFile)
		if err != nil {
			return nil, exit(exitUnusable, err)
		}
	}
	if token == "" {
		return nil, unusable("no token: set COUNTERSIGN_TOKEN, or give --token-file")
	}
	return &api.Client{URL: strings.TrimSuffix(strings.TrimRight(address, "/"), api.Prefix), Token: token, MaxSilence: r.timeout}, nil
}
