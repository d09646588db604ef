package cli

import (
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
)

func initCommand() *cobra.Command {
	gate := newLocalGate()
	gate.Upstream = "http://localhost:9000"
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a working Caddyfile, and tokens for it",
		Long: `Write a commented Caddyfile in the current directory. It holds only the digests
of its tokens; the tokens themselves go in the data directory.`,
		Example: `  countersign init --upstream http://localhost:9000 && countersign run`,
		Args:    cobra.NoArgs,
	}
	gate.flags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		const path = "Caddyfile"
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return errors.New("there is a Caddyfile here already: move it, or run this in another directory")
		}
		if err := gate.keepTokens(); err != nil {
			return err
		}
		caddyfile, err := gate.render("init.caddyfile")
		if err != nil {
			return err
		}
		if err := createFile(path, caddyfile, 0o644); err != nil {
			return err
		}
		return gate.print(cmd, "init.txt")
	}
	return cmd
}
