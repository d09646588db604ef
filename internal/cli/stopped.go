package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/store"
)

// stoppedCommand makes cmd call run with the store of a stopped gate that its flags name.
func stoppedCommand(cmd *cobra.Command, run func(opts store.Options, args []string) error) *cobra.Command {
	var opts store.Options
	cmd.Flags().StringVar(&opts.Dir, "data-dir", "", "the gate's data_dir, the `DIR` that holds its keys")
	cmd.Flags().StringVar(&opts.Postgres, "postgres", "", "the database's connection string, `DSN` (default $COUNTERSIGN_POSTGRES, which other users can't see)")
	jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if info, err := os.Stat(opts.Dir); err != nil || !info.IsDir() {
			return unusable("--data-dir must name the directory that holds the gate's keys: the data_dir of its config")
		}
		if cmd.Flags().Changed("postgres") && opts.Postgres == "" {
			return unusable("--postgres is empty") // or an unset shell variable would aim the command at the bbolt file
		}
		opts.Postgres = cmp.Or(opts.Postgres, os.Getenv("COUNTERSIGN_POSTGRES"))
		opts.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return run(opts, args)
	}
	return cmd
}

// openStopped opens the file store of a stopped gate, read-only. If it can't, the
// error says what to do instead; verb names the command's action in that advice.
func openStopped(dir, verb string) (*store.Store, error) {
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	switch {
	case err == nil:
		return s, nil
	case errors.Is(err, store.ErrLocked):
		return nil, fmt.Errorf("%w\nWhile the gate runs, %s through its console: leave out --data-dir", err, verb)
	case !missing(dir, "countersign.db"):
		return nil, err
	case missing(dir, "log.key"):
		return nil, fmt.Errorf("%w\n--data-dir must be the data_dir of the gate's config", err)
	}
	return nil, fmt.Errorf("%w\nIf this gate keeps its store in PostgreSQL, start a node and %s through its console: give --url in place of --data-dir. "+
		"If not, its file is lost: see `countersign restore --help`", err, verb)
}

func missing(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return errors.Is(err, fs.ErrNotExist)
}
