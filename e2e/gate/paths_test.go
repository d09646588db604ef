package gate_test

import (
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestAnOddPathThatIsReadOnlyInEveryReadingIsForwarded(t *testing.T) {
	g := start(t, setup{gate: "tool secret * /b/*/secret {\ndeny\n}\ntool get GET /b/** {\nread_only\n}\ntool project GET /projects/** {\nread_only\n}"})
	g.Send(t, read("/b/a%2Fsecret")).Want(t, 403, "denied")
	g.Send(t, read("/b/a%2F..%2Fk")).Want(t, 400, "bad_request")
	wantContains(t, "the detail", g.Send(t, read("/b/dir//k.txt")).Want(t, 400, "bad_request").Problem.Detail, "opaque_paths")
	g.tool.Want(t, "")
	for i, path := range []string{"/projects/a%2Fb", "/b/a;b.txt"} {
		g.Send(t, read(path)).Want(t, 200, "forwarded")
		wantEqual(t, "the path", g.tool.Received("")[i].URI, path)
	}
}

func TestOpaquePathsReachTheToolUnchanged(t *testing.T) {
	g := start(t, setup{gate: `opaque_paths
		tool secret * /b/dir//secret/** {
			deny
		}
		tool get GET /b/** {
			read_only
		}
		tool put PUT /b/** {
			allow
		}`})
	for _, path := range []string{"/b/./k", "/b/a/../k", "/b/%2e%2E/k", "/b/a%2F..%2Fk", "/b/..;/k", "/b/a%5C..%5Ck"} {
		g.Send(t, read(path)).Want(t, 400, "bad_request")
	}
	for _, path := range []string{"/b/dir//secret/k", "/b/dir%2F%2Fsecret%2Fk"} {
		g.Send(t, read(path)).Want(t, 403, "denied")
	}
	g.tool.Want(t, "")
	for i, path := range []string{"/b/dir//k.txt", "/b///k//", "/b/a;b", "/b/a%2Fb", "/b/dir//SECRET/k", "/b/a%5Cb%20"} {
		g.Send(t, read(path)).Want(t, 200, "forwarded")
		g.Send(t, testkit.Request{Method: http.MethodPut, Path: path}).Want(t, 200, "executed")
		for _, got := range g.tool.Received("")[2*i:] {
			wantEqual(t, "the path", got.URI, path)
		}
	}
}
