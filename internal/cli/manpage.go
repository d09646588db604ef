package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

func manpageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "manpage DIR",
		Short: "Write a manual page for each command",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			root := cmd.Root()
			escapeHelp(root)
			return doc.GenManTree(root, &doc.GenManHeader{Source: "Countersign " + root.Version, Manual: "Countersign Manual"}, args[0])
		},
	}
}

var markdownEscaper = strings.NewReplacer("<", `\<`, ">", `\>`, "*", `\*`, "_", `\_`)

// escapeHelp readies the help for cobra, which reads it as Markdown and so
// would drop "<path>" as a tag.
func escapeHelp(cmd *cobra.Command) {
	cmd.DisableAutoGenTag = true
	cmd.Use = markdownEscaper.Replace(cmd.Use)
	lines := strings.Split(cmd.Long, "\n")
	for i, line := range lines {
		if !strings.HasPrefix(line, "\t") { // a code block is taken as it is
			lines[i] = markdownEscaper.Replace(line)
		}
	}
	cmd.Long = strings.Join(lines, "\n")
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage = markdownEscaper.Replace(strings.ReplaceAll(f.Usage, "`", "")) })
	for _, sub := range cmd.Commands() {
		escapeHelp(sub)
	}
}
