package call

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestKnownHeadersAreCanonicalAndDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Concat(routineHeaders, choosingHeaders, methodOverrides, pathOverrides, hopHeaders) {
		if name != http.CanonicalHeaderKey(name) {
			t.Errorf("%s is not canonical, so it would match nothing", name)
		}
		if !strings.Contains(strings.ToLower(string(page)), "`"+strings.ToLower(name)+"`") {
			t.Errorf("docs/protocol.md does not list %s", name)
		}
	}
}
