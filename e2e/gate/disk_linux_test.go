package gate_test

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestWithNoRecordNothingIsSent(t *testing.T) {
	g := start(t, setup{})
	call := newCall(t)
	g.Approved(t, call)

	// From here on, the gate's every write to a file fails.
	if err := unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil); err != nil {
		t.Fatal(err)
	}
	g.Send(t, call).Want(t, 503, "store_unavailable")
	g.Send(t, named("new")).Want(t, 503, "store_unavailable")
	g.tool.Want(t, "")
	g.wantReadiness(t, 503, "store_unavailable")

	g.Kill()
	g.Start(t)
	g.Send(t, call).Want(t, 200, "executed")
	g.tool.Want(t, "", refund)
	g.Check(t)
}
