package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/openapi"
	"github.com/countersign-proxy/countersign/internal/policy"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import", Short: "Write a Caddyfile and its test cases from a description of the tools"}
	cmd.AddCommand(importMCPCommand(), importOpenAPICommand())
	return cmd
}

func importOpenAPICommand() *cobra.Command {
	p := project{localGate: newLocalGate()}
	cmd := &cobra.Command{
		Use:   "openapi FILE",
		Short: "Write a gate with a tool for each operation of an API",
		Long: `Read an OpenAPI 3.0 or 3.1 description, in JSON or YAML, and write a Caddyfile and
cases.jsonl. GET, HEAD and OPTIONS are read-only, other operations need a person,
and whatever the description does not list is denied.`,
		Example: `  countersign import openapi openapi.yaml --dir gate`,
		Args:    cobra.ExactArgs(1),
	}
	p.addressFlags(cmd)
	cmd.Flags().StringVar(&p.Upstream, "upstream", "", "the API's `URL`, in place of the description's first server")
	cmd.Flags().StringVar(&p.Dir, "dir", "", "the `DIR` to write into (default: the current one)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := readInput(cmd, args[0], func(r io.Reader) (*openapi.API, error) {
			source, err := text.ReadAll(r, openapi.MaxSize)
			if err != nil {
				return nil, err
			}
			return openapi.Read(source)
		})
		if err != nil {
			return exit(exitUnusable, err)
		}
		if err := p.serve(api); err != nil {
			return err
		}
		gates, err := render("openapi.caddyfile", struct {
			*localGate
			API *openapi.API
		}{p.localGate, api})
		if err != nil {
			return err
		}
		p.Gates, p.Cases, p.Notes = string(gates), casesOf(api, p.Path), notesOn(api, p.Upstream)
		return p.write(cmd)
	}
	return cmd
}

// serve points the gate at the API. An --upstream with no path keeps that of the description's server.
func (g *localGate) serve(api *openapi.API) error {
	if u, err := url.Parse(api.Server); g.Upstream == "" && (err != nil || u.Host == "" || u.Scheme == "") {
		return unusable("the description does not give its server's whole URL: give it with --upstream")
	}
	given := g.Upstream != ""
	g.Name, g.Upstream = api.Name, cmp.Or(g.Upstream, api.Server)
	if err := g.checkFlags(nil, nil); err != nil && !given {
		return unusable("a gate can't use the description's server, %.200q: give another with --upstream", api.Server)
	} else if err != nil {
		return err
	}
	g.Path = strings.TrimSuffix(path.Clean("/"+cmp.Or(g.Path, api.Base())), "/")
	if base, _ := url.PathUnescape(g.Path); strings.ContainsAny(base, "{}*$;") {
		return unusable("no tool's path can begin with %.200q: give the API's URL and path with --upstream", base)
	}
	return nil
}

// casesOf returns a case for each tool, and one for a request that is not listed.
func casesOf(api *openapi.API, base string) []byte {
	type expectation struct {
		Effect string `json:"effect"`
		Tool   string `json:"tool"`
	}
	var lines bytes.Buffer
	add := func(method, example string, expect expectation) {
		_ = json.NewEncoder(&lines).Encode(struct { // to memory
			Method string      `json:"method"`
			URL    string      `json:"url"`
			Expect expectation `json:"expect"`
		}{method, base + example, expect})
	}
	for _, t := range api.Tools {
		add(t.Method, t.Example, expectation{expectedEffect(t.ReadOnly), t.Name})
	}
	add("PURGE", "/not-listed", expectation{"deny", policy.Unlisted})
	return lines.Bytes()
}

func notesOn(api *openapi.API, upstream string) []string {
	reads := 0
	for _, t := range api.Tools {
		if t.ReadOnly {
			reads++
		}
	}
	notes := []string{
		fmt.Sprintf("%s: %d read-only, and %d that need a person. Anything else is denied.", wording.Plural(len(api.Tools), "tool"), reads, len(api.Tools)-reads),
		"Read-only goes by the method alone. Take it from any read that changes things, or gives out a secret.",
	}
	if api.KeyHeader != "" {
		notes = append(notes, "Set TOOL_KEY to the API's key, for the gate alone. It is sent to "+text.Line(upstream)+".")
	}
	const maxListed = 10
	for _, skipped := range api.Skipped[:min(len(api.Skipped), maxListed)] {
		notes = append(notes, "No tool for "+text.Line(skipped)+".")
	}
	if more := len(api.Skipped) - maxListed; more > 0 {
		notes = append(notes, fmt.Sprintf("The Caddyfile lists %d more that have no tool.", more))
	}
	return notes
}
