package console

import (
	_ "embed"
	"net/http"
)

//go:embed openapi.json
var description []byte

func serveDescription(w http.ResponseWriter, _ *http.Request) {
	_, _ = (&download{w: w, header: contentType("application/json")}).Write(description)
}
