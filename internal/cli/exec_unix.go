//go:build unix

package cli

import (
	"fmt"
	"syscall"
)

// become replaces this process, so signals and the exit status are the command's own,
// and no parent is left whose environment holds a person's token.
func become(program string, args, env []string) error {
	return exit(exitCannotRun, fmt.Errorf("%s: %w", program, syscall.Exec(program, args, env)))
}
