package api_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

func TestACallIsShownOnlyIfItMatchesItsBinding(t *testing.T) {
	binding := approval.Binding{
		Agent: "bot", Gate: "payments", Method: "POST", Host: "tools.example.com:8443", Path: "/a/b", Query: "to=x?y",
		SHA256: approval.Sum([]byte("25")), Fields: []approval.Field{{Namespace: approval.Header, Name: "if-match", Value: "\xff"}},
	}
	for name, change := range map[string]func(*api.Call){
		"nothing": func(*api.Call) {},
		"body":    func(c *api.Call) { c.Body = []byte("2") },
		"query":   func(c *api.Call) { c.URL += "z" },
		"headers": func(c *api.Call) { c.Fields = nil },
	} {
		t.Run(name, func(t *testing.T) {
			call := api.Call{
				Ref: "r", Agent: "bot", Gate: "payments", Method: "POST", URL: "https://tools.example.com:8443/a/b?to=x?y",
				Body: []byte("25"), Fields: []api.Field{{Namespace: approval.Header, Name: "if-match", Value: []byte("\xff")}},
				Binding: binding.Digest().String(),
			}
			change(&call)
			console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_ = json.NewEncoder(w).Encode(call)
			}))
			defer console.Close()
			if _, err := (&api.Client{URL: console.URL}).Call(t.Context(), "r"); (err == nil) != (name == "nothing") {
				t.Errorf("with %s changed, the error is %v", name, err)
			}
		})
	}
}
