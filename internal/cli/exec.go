package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/agentenv"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/forward"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/text"
)

// The exit statuses of "exec" itself, which are those of env(1).
const (
	exitNotStarted = 125
	exitCannotRun  = 126
	exitNotFound   = 127
)

func execCommand() *cobra.Command {
	var address, tokenFile string
	var proxy agentenv.Proxy
	cmd := &cobra.Command{
		Use:   "exec -- COMMAND ARG...",
		Short: "Run an agent through the forward proxy",
		Long: `Run a command with the proxy and CA variables of curl, git, Python, Node and Go set,
and with no approver's token in its environment. The agent's token is read from
--token-file, or else from $COUNTERSIGN_AGENT_TOKEN.

This does not contain the command: it can ignore those variables.`,
		Example: `  countersign exec --token-file countersign-data/agent.token -- python agent.py`,
		Args:    cobra.MinimumNArgs(1),
	}
	cmd.Flags().SetInterspersed(false) // the command's flags are its own
	cmd.Flags().StringVar(&address, "proxy", "", "the proxy's `URL` (default $COUNTERSIGN_PROXY, or http://"+defaultListen+")")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "read the agent's token from `FILE`")
	cmd.Flags().StringSliceVar(&proxy.Direct, "no-proxy", []string{"localhost", "127.0.0.1", "::1"}, "the `HOSTS` that the command reaches directly")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		u, err := url.Parse(cmp.Or(address, os.Getenv("COUNTERSIGN_PROXY"), "http://"+defaultListen))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
			return unusable("write the proxy's URL as http://%s, with no token or path", defaultListen)
		}
		proxy.URL = url.URL{Scheme: u.Scheme, Host: u.Host}
		if proxy.Token, err = agentToken(tokenFile); err != nil {
			return exit(exitUnusable, err)
		}
		program, err := exec.LookPath(args[0])
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exit(exitNotFound, err)
		} else if err != nil {
			return exit(exitCannotRun, err)
		}
		env, err := proxiedEnv(cmd, proxy)
		if err != nil {
			return exit(exitNotStarted, err)
		}
		return become(program, args, env)
	}
	return cmd
}

func proxiedEnv(cmd *cobra.Command, proxy agentenv.Proxy) (agentenv.Env, error) {
	ca, err := fetchCA(cmd.Context(), proxy)
	if err != nil {
		return nil, err
	}
	dir, err := bundleDir()
	if err != nil {
		return nil, err
	}
	env := agentenv.Env(os.Environ())
	if dropped := slices.DeleteFunc(env.DropTokens(proxy.Token), func(name string) bool { return name == agentenv.PersonToken }); len(dropped) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "countersign: left out for holding a token that is not this agent's: %s\n", text.Visible(strings.Join(dropped, ", ")))
	}
	if env.UsualRoots() == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "countersign: no file of this system's roots was found, so hosts in tunnel may not be trusted: name one in SSL_CERT_FILE")
	}
	env.UseProxy(proxy)
	err = env.Trust(ca, dir)
	return env, err
}

// bundleDir is where CA bundles are kept, since nothing is left to delete them when the command ends.
func bundleDir() (string, error) {
	cache, err := os.UserCacheDir()
	if dir := filepath.Join(cache, "countersign", "bundles"); err == nil && os.MkdirAll(dir, 0o700) == nil {
		return dir, nil
	}
	return os.MkdirTemp("", "countersign-bundles-")
}

// fetchCA also proves that the token is an agent's, before the command is given it.
func fetchCA(ctx context.Context, proxy agentenv.Proxy) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, proxy.URL.String()+forward.CAPath, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set(identity.ProxyHeader, "Bearer "+proxy.Token)
	client := http.Client{
		Transport: &http.Transport{DisableKeepAlives: true}, Timeout: usualTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	res, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("the proxy can't be reached: start it, or name it with --proxy: %w", err)
	}
	defer res.Body.Close()
	body, err := text.ReadAll(res.Body, 64<<10)
	var p api.Problem
	switch ca := agentenv.Certificates(body); {
	case err == nil && res.StatusCode == http.StatusOK && ca != nil:
		return ca, nil
	case res.StatusCode == http.StatusProxyAuthRequired && res.Header.Get("Countersign-Status") != "":
		return nil, errors.New("the proxy knows no agent with this token")
	case res.StatusCode == http.StatusServiceUnavailable && json.Unmarshal(body, &p) == nil && p.Code != "":
		return nil, &p
	}
	return nil, fmt.Errorf("%s is not a site with countersign_proxy: it answered %d", &proxy.URL, res.StatusCode)
}
