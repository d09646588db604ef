package console

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
)

// e2e/openapi holds the description to the real answers.
func TestTheDescriptionHasEveryRouteAndNoOther(t *testing.T) {
	described := []string{api.Prefix + "/"} // the answer to any other path
	for path, item := range gjson.GetBytes(description, "paths").Map() {
		for method := range item.Map() {
			if strings.HasPrefix(path, api.Prefix) {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	served := NewAPI(&Service{}, nil).patterns
	slices.Sort(served)
	slices.Sort(described)
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("routes (-served +in openapi.json):\n%s", diff)
	}
}

func TestTheDescriptionHasEveryState(t *testing.T) {
	var served, described []string
	for _, state := range States {
		served = append(served, string(state))
	}
	for _, state := range gjson.GetBytes(description, "components.schemas.State.enum").Array() {
		described = append(described, state.Str)
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("states (-served +in openapi.json):\n%s", diff)
	}
}
