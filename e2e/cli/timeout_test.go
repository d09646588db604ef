package cli_test

import (
	"net"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestCommandsGiveUpOnASilentConsole(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // the kernel takes each connection, and nothing reads it
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	g := testkit.New(t, testkit.Config{})
	for _, command := range []string{
		"calls", "show r", "approve r --binding b", "reject r", "revoke r", "sign-in", "export", "freeze", "unfreeze",
		"backup -o b", "prune -o p", "nodes", "rotate-key",
	} {
		args := append(strings.Fields(command), "--url", "http://"+silent.Addr().String(), "--timeout", "10ms")
		g.Run(t, "ops", args...).Want(t, 1, "nothing came for 10ms", "give --timeout")
	}
	g.Run(t, "ops", "calls", "--timeout", "-1s").Want(t, 2, "negative")
}
