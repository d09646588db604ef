package cli

import (
	"cmp"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/store"
)

// place is the flags of a command that works on the store of a stopped gate.
type place struct {
	dataDir, postgres string
	json              bool
}

func placeFlags(cmd *cobra.Command) *place {
	var p place
	cmd.Flags().StringVar(&p.dataDir, "data-dir", "", "the gate's data_dir, the `DIR` that holds its keys")
	cmd.Flags().StringVar(&p.postgres, "postgres", "", "the database's connection string, `DSN` (default $COUNTERSIGN_POSTGRES, which other users can't see)")
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON")
	return &p
}

func (p *place) options(cmd *cobra.Command) (store.Options, error) {
	if info, err := os.Stat(p.dataDir); err != nil || !info.IsDir() {
		return store.Options{}, unusable("--data-dir must name the directory that holds the gate's keys: the data_dir of its config")
	}
	if cmd.Flags().Changed("postgres") && p.postgres == "" {
		return store.Options{}, unusable("--postgres is empty") // an unset variable must not turn the command on the bbolt file
	}
	return store.Options{
		Dir: p.dataDir, Postgres: cmp.Or(p.postgres, os.Getenv("COUNTERSIGN_POSTGRES")),
		Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
	}, nil
}
