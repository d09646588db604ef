package upstream

import (
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/internal/call"
)

func TestLinksNameTheGate(t *testing.T) {
	for _, c := range []struct{ asked, sent, link, want string }{
		{"/a", "/a", "https://API.example/b?c=%2f#d", "http://gate:8080/b?c=%2f#d"},
		{"/a", "/a", "http://10.0.0.1:81", "http://gate:8080"},
		{"/a", "/a", "//user@api.example:443/b", "http://gate:8080/b"},
		{"/a", "/a", "https://gate:8080/b", "https://gate:8080/b"},
		{"/a", "/a", "https://api.example.org/b", "https://api.example.org/b"},
		{"/a", "/a", "https://api.example@other.example/b", "https://api.example@other.example/b"},
		{"/a", "/a", "http://10.0.0.1:82/b", "http://10.0.0.1:82/b"},
		{"/gh/a", "/a", "https://api.example/b", "http://gate:8080/gh/b"},
		{"/gh/a", "/a", "https://api.example/gh/b", "http://gate:8080/gh/gh/b"},
		{"/gh/a", "/a", "http://gate:8080/gh/b", "http://gate:8080/gh/b"},
		{"/gh/a", "/a", "/b", "/gh/b"},
		{"/gh/a", "/a", "b", "b"},
		{"/gh", "/", "/b", "/gh/b"},
		{"/gh/a", "/api/v3/a", "https://api.example/api/v3/b", "http://gate:8080/gh/b"},
		{"/a", "/v1/a", "/v1?page=2", "/?page=2"},
		{"/a", "/v1/a", "/v1//other.example", "/other.example"},
		{"/a", "/v1/a", "/v10/b", "/v10/b"},
		{"/a", "/b/c", "/b/c/1", "/b/c/1"},
	} {
		l := links{Entrance: call.Entrance{Host: "gate:8080", Path: c.asked}, dialed: "10.0.0.1:81", sent: "api.example:443", sentPath: c.sent}
		if got := l.toGate(c.link); got != c.want {
			t.Errorf("%s was sent as %s: %s became %s, want %s", c.asked, c.sent, c.link, got, c.want)
		}
	}
}

func TestLinkParametersAreLeftAlone(t *testing.T) {
	l := links{Entrance: call.Entrance{HTTPS: true, Host: "gate"}, dialed: "tool:80"}
	h := http.Header{"Link": {`<http://tool/a,b>; title="\"<http://tool/>", <http://tool/c>`}}
	l.rewrite(h, "Link")
	if got, want := h.Get("Link"), `<https://gate/a,b>; title="\"<http://tool/>", <https://gate/c>`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
