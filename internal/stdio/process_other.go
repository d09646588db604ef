//go:build !unix

package stdio

import (
	"os"
	"os/exec"
)

func ownGroup(*exec.Cmd) {}

// killGroup ends only the server itself. Its children see their input end.
func killGroup(leader *os.Process, _ bool) { _ = leader.Kill() }
