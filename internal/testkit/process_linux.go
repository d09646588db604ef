package testkit

import (
	"os/exec"
	"syscall"
)

// dieWithParent kills cmd if the test process dies, since a timeout or panic runs no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
