package cli

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A preset is a policy for a well-known API. Its gates and cases are the templates of its name.
type preset struct {
	upstream string
	notes    []string
}

var presets = map[string]preset{
	"stripe": {"https://api.stripe.com", []string{
		"Reads pass, and so do refunds of up to 2000 in the currency's smallest unit. Other changes need a person.",
		"Set STRIPE_KEY to the real key, for the gate alone.",
	}},
	"github": {"https://api.github.com", []string{
		"Reads, fetches and pushes to bot/* pass. Deleting a branch or a repository is denied. Other changes need a person.",
		"Set GITHUB_KEY to the real token, and GIT_BASIC to x-access-token:TOKEN in base64, for the gate alone.",
	}},
	"s3": {"https://s3.us-east-1.amazonaws.com", []string{
		"Reads pass. Deleting a bucket, and setting a policy or an ACL, are denied. Other changes need a person.",
		"Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to the real key, for the gate alone. For another region, change the Caddyfile's two lines.",
	}},
}

func initCommand() *cobra.Command {
	p := project{localGate: newLocalGate()}
	var name string
	names := strings.Join(slices.Sorted(maps.Keys(presets)), ", ")
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a working Caddyfile, and tokens for it",
		Long: `Write a commented Caddyfile in the current directory. It holds only the digests
of its tokens; the tokens themselves go in the data directory.

With --preset it has a short policy for that API, and cases.jsonl tests the policy.`,
		Example: `  countersign init --upstream http://localhost:9000 && countersign run
  countersign init --preset stripe --proxy --tunnel api.anthropic.com`,
		Args: cobra.NoArgs,
	}
	p.Upstream = "http://localhost:9000"
	p.flags(cmd)
	p.proxyFlags(cmd)
	cmd.Flags().StringVar(&name, "preset", "", "start from the policy for this `API`: "+names)
	cmd.MarkFlagsMutuallyExclusive("preset", "mcp")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if chosen, known := presets[name]; name != "" && !known {
			return unusable("there is no preset %q: choose one of %s, or use `import openapi`", name, names)
		} else if known && !cmd.Flags().Changed("upstream") {
			p.Upstream = chosen.upstream
		}
		if p.Proxy && name == "github" && p.Upstream != presets[name].upstream {
			return unusable("--proxy gives a host one gate, and on this server git and the API share a host: leave it out")
		}
		return p.checkFlags(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		gates, err := render(cmp.Or(name, "init")+".caddyfile", p.localGate)
		if err == nil && name != "" {
			p.Cases, err = render(name+".jsonl", p.localGate)
		}
		if err != nil {
			return err
		}
		p.Gates, p.Notes = string(gates), presets[name].notes
		if p.Proxy && name == "s3" {
			p.Notes = append(p.Notes, "The agent must keep buckets out of the host's name: give it "+p.Upstream+" in AWS_ENDPOINT_URL_S3, and the addressing style path.")
		}
		return p.write(cmd)
	}
	return cmd
}

var awsRegion = regexp.MustCompile(`\b[a-z]{2}(-[a-z]+)+-\d\b`)

// s3Region returns the region in an endpoint's name. Stores that have none take us-east-1.
func s3Region(upstream string) string { return cmp.Or(awsRegion.FindString(upstream), "us-east-1") }
