package cli

import (
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
)

func backupCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "backup -o FILE",
		Short: "Copy the store of a running gate to a file",
		Long: `Backup saves the whole store as it stands, while the gate serves, and checks that
the copy is whole. It needs an operator's token.

The keys are not in the file. Keep log.key, log.pub and arguments.key from the
data directory somewhere else.`,
		Example: `  countersign backup -o countersign.backup.gz`,
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`, compressed if its name ends in .gz; - is standard output")
	return remoteCommand(cmd, upkeepTimeout, func(client *api.Client, _ []string) error {
		if output == "" {
			return unusable("say where the backup goes, with -o FILE")
		}
		backup, err := client.Open(cmd.Context(), http.MethodGet, "/backup", nil)
		if err != nil {
			return err
		}
		defer backup.Close()
		bar := newProgress(cmd.ErrOrStderr(), "Backing up", backup)
		var log evidence.Checkpoint
		err = writeTo(cmd, output, func(w io.Writer) (err error) {
			log, err = store.VerifyBackup(io.TeeReader(bar, w))
			return err
		})
		bar.clear()
		if err != nil {
			return fmt.Errorf("the backup failed: %w", err)
		}
		if output == stdio {
			cmd.SetOut(cmd.ErrOrStderr())
		}
		return printResult(cmd, map[string]any{"file": output, "origin": log.Origin, "events": log.Size},
			"Backed up %s at %d events. The keys are not in the backup: keep them too.\n", text.Line(log.Origin), log.Size)
	})
}
