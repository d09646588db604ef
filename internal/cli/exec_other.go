//go:build !unix

package cli

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
)

// become runs the command as a child, and ends with its exit status.
func become(program string, args, env []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console gives Ctrl-C to the child too
	child := exec.Command(program, args[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	err := child.Run()
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit(ended.ExitCode(), nil)
	} else if err != nil {
		return exit(exitCannotRun, err)
	}
	return nil
}
