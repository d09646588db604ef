package pgtest

import (
	"os"
	"syscall"
)

const nobody = 65534

// owner says how to run the server, which refuses to be root, and gives it dir.
// The server ends with the test, even if that is killed.
func owner(dir string) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attr, nil
	}
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attr, os.Chown(dir, nobody, nobody)
}
