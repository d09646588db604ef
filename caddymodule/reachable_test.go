package caddymodule

import "testing"

// e2e/policy tests the routes that a Caddyfile can express.
func TestRoutesThatProveNothingLoad(t *testing.T) {
	const first, second = `{"handler":"countersign","name":"first"}`, `{"handler":"countersign","name":"second"}`
	for name, server := range map[string]string{
		"error routes that pass a request on": `{"routes":[{"handle":[
			{"handler":"subroute","routes":[{"handle":[{"handler":"authentication"},` + first + `]}],"errors":{}},` + second + `]}]}`,
		"a group that skips its own inner route": `{"routes":[
			{"group":"g","handle":[{"handler":"subroute","routes":[{"group":"g","handle":[` + first + `]}]}]},{"handle":[` + second + `]}]}`,
		"a route that invokes itself": `{"routes":[{"handle":[{"handler":"invoke","name":"a"}]}],
			"named_routes":{"a":{"handle":[{"handler":"invoke","name":"a"}]}}}`,
		"an escaped path": `{"routes":[
			{"match":[{"path":["/a/*"]}],"handle":[` + first + `]},{"match":[{"path":["/a/%2e%2e/b"]}],"handle":[` + second + `]}]}`,
		"no server": `null`,
	} {
		if err := checkReachable([]byte(`{"servers":{"s":` + server + `}}`)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
