package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

func showCommand() *cobra.Command {
	var onlyBody bool
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Print the whole request of a call",
		Long: `Print a call and its whole request. Invisible, control and direction characters
are written by name, as in ‹U+202E›, and a body that is not text is written in hex.
The evidence records that an approver was shown the call.`,
		Example: `  countersign show REF
  countersign show REF --body > edited.json`,
		Args: cobra.ExactArgs(1),
	}
	remote := remoteFlags(cmd)
	cmd.Flags().BoolVar(&onlyBody, "body", false, "write only the body's exact bytes, to a file or a pipe")
	cmd.MarkFlagsMutuallyExclusive("body", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		out := cmd.OutOrStdout()
		if onlyBody && isTerminal(out) {
			return unusable("--body writes an agent's bytes as they are, which could control your terminal: send them to a file or a pipe")
		}
		client, err := remote.client()
		if err != nil {
			return err
		}
		call, err := fetchCall(cmd.Context(), client, args[0])
		switch {
		case err != nil:
		case remote.json:
			err = printJSON(out, call)
		case !onlyBody:
			_, err = fmt.Fprint(out, describe(call, time.Now()))
		case call.Body == nil:
			err = errors.New("the body is not available: " + whyNoArguments)
		default:
			_, err = out.Write(call.Body)
		}
		return err
	}
	return cmd
}

// fetchCall refuses to hand over a request other than the one that a decision would cover.
func fetchCall(ctx context.Context, client *api.Client, ref string) (api.Call, error) {
	call, err := client.Call(ctx, ref)
	if err == nil && call.Body != nil && bindingOf(call).String() != call.Binding {
		return api.Call{}, fmt.Errorf("the request that the console sent for call %s does not match the call's binding: don't approve it", ref)
	}
	return call, err
}

// bindingOf computes the binding of what a person would be shown.
func bindingOf(c api.Call) approval.Digest {
	b := approval.Binding{Agent: c.Agent, Gate: c.Gate, Method: c.Method, SHA256: approval.Sum(c.Body)}
	_, target, _ := strings.Cut(c.URL, "://")
	target, b.Query, _ = strings.Cut(target, "?")
	b.Host, b.Path, _ = strings.Cut(target, "/")
	b.Path = "/" + b.Path
	for _, f := range c.Fields {
		b.Fields = append(b.Fields, approval.Field{Namespace: f.Namespace, Name: f.Name, Value: string(f.Value)})
	}
	return b.Digest()
}
