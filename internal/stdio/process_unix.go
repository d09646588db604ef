//go:build unix

package stdio

import (
	"os"
	"os/exec"
	"syscall"
)

// ownGroup also keeps Ctrl-C in the gate's terminal from a server whose calls are still running.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func killGroup(leader *os.Process, force bool) {
	signal := syscall.SIGTERM
	if force {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-leader.Pid, signal) // it fails if none is left
}
