package cli

import (
	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --data-dir DIR --postgres DSN",
		Short: "Move a stopped gate's store into PostgreSQL",
		Long: `Migrate moves the bbolt store into an empty PostgreSQL database or schema. The log
goes on under the same name and key, and open calls stay open.

The bbolt file is retired, so that no approval can be spent in both stores.
If migrate fails, run it again.`,
		Example: `  COUNTERSIGN_POSTGRES=$DATABASE_URL countersign migrate --data-dir ./data`,
		Args:    cobra.NoArgs,
	}
	return stoppedCommand(cmd, func(opts store.Options, _ []string) error {
		if opts.Postgres == "" {
			return unusable("name the database with --postgres or COUNTERSIGN_POSTGRES")
		}
		log, err := store.Migrate(cmd.Context(), opts)
		if err != nil {
			return err
		}
		return printResult(cmd, map[string]any{"origin": log.Origin, "events": log.Size}, "Moved %s, with its %d events, into PostgreSQL.\n"+
			"Set \"postgres\" in the configuration, and give each node a copy of log.key, log.pub and arguments.key.\n", text.Line(log.Origin), log.Size)
	})
}
