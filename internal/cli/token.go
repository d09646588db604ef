package cli

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/text"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a token, and the digest that stands for it in a config",
		Long: `Make a random token. Give the token to the agent or the person, and put its
digest in the config, which then holds no secret:

	agent support-bot sha256:…`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token := identity.NewToken()
			digest := identity.TokenDigest(token)
			return printResult(cmd, map[string]string{"token": token, "digest": digest}, "token   %s\ndigest  %s\n", token, digest)
		},
	}
	jsonFlag(cmd)
	return cmd
}

func signInCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sign-in",
		Short: "Print a link that signs a browser in to the console, once",
		Args:  cobra.NoArgs,
	}
	return remoteCommand(cmd, usualTimeout, func(client *api.Client, _ []string) error {
		link, err := client.SignInLink(cmd.Context())
		if err != nil {
			return err
		}
		return printResult(cmd, link, "%s\n", text.Line(link.URL))
	})
}

// readToken reads a file that holds one token, however an editor saved it.
func readToken(path string) (string, error) {
	const maxToken = 64 << 10 // room for a JWT
	return readFile(path, func(r io.Reader) (string, error) {
		content, err := text.ReadAll(r, maxToken)
		token := string(bytes.TrimSpace(content))
		unprintable := strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
		if errors.Is(err, text.ErrTooLong) || err == nil && (token == "" || unprintable) {
			err = errors.New("it must hold one token and nothing else")
		}
		return token, err
	})
}

// agentToken reads the file, if one is named. It never takes $COUNTERSIGN_TOKEN,
// which is a person's and must not be sent where an agent's goes.
func agentToken(file string) (string, error) {
	if file != "" {
		return readToken(file)
	}
	if token := strings.TrimSpace(os.Getenv("COUNTERSIGN_AGENT_TOKEN")); token != "" {
		return token, nil
	}
	return "", errors.New("no token: give --token-file, or set COUNTERSIGN_AGENT_TOKEN")
}

// keepToken returns the token in the file at path, which it makes on first use.
func keepToken(path string) (string, error) {
	if token, err := readToken(path); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := identity.NewToken()
	return token, createFile(path, []byte(token+"\n"), 0o600)
}
