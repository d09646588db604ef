package api_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

func TestDecodedContentIsShownOnlyIfTheBoundBytesHoldIt(t *testing.T) {
	body := []byte("3\r\n250\r\n0\r\n\r\n")
	binding := approval.Binding{
		Method: "PUT", Host: "tools.example.com", Path: "/k", SHA256: approval.Sum(body),
		Fields: []approval.Field{{Namespace: approval.Header, Name: "content-encoding", Value: "aws-chunked"}},
	}
	for _, content := range []string{"250", "25", "999", ""} {
		console := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(api.Call{
				Ref: "r", State: "pending", Method: "PUT", URL: "https://tools.example.com/k", Binding: binding.Digest().String(), Body: body,
				Fields:  []api.Field{{Namespace: approval.Header, Name: "content-encoding", Value: []byte("aws-chunked")}},
				Decoded: &api.Decoded{Encoding: "aws-chunked", Body: []byte(content)},
			})
		}))
		t.Cleanup(console.Close)
		if _, err := (&api.Client{URL: console.URL}).Call(t.Context(), "r"); (err == nil) != (content == "250") {
			t.Errorf("shown as %q, the error is %v", content, err)
		}
	}
}
