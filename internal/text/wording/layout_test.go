package wording

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

func posted(contentType, content string) *api.Call {
	return &api.Call{
		Method: "POST", URL: "http://tool/path", Body: []byte(content),
		Fields: []api.Field{{Namespace: approval.Header, Name: "content-type", Value: []byte(contentType)}},
	}
}

func laidOut(c *api.Call) string {
	l := Read(c).LayOut()
	all := l.Alerts
	for _, s := range append(l.Sections, l.Decoded...) {
		lines, _ := s.Lines("│ ", 0)
		all = append(all, lines...)
	}
	return strings.Join(all, "\n")
}

func upload(name, content string) *api.Call {
	return posted("multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\""+name+"\"\r\n\r\n"+content+"\r\n--b--")
}

func pushOf(ref, old, pack string) *api.Call {
	command := old + " " + strings.Repeat("2", 40) + " " + ref + "\x00 report-status"
	return posted(body.PushType, fmt.Sprintf("%04x%s0000%s", len(command)+4, command, pack))
}

func TestWhatALayoutSays(t *testing.T) {
	encode := func(e *base64.Encoding, s string) string { return e.EncodeToString([]byte(s)) }
	json := func(content string) *api.Call { return posted("application/json", content) }
	inQuery := &api.Call{Method: "GET", URL: "http://tool/graphql?query=" + url.QueryEscape("{a(n:1)}"), Body: []byte{}}
	declared := json(`{"sql":"drop table users","more":"cm0gLXJmIC8="}`)
	declared.Secrets = []string{"args.sql", "args.more"}
	for name, tc := range map[string]struct {
		call *api.Call
		want string // or, if it is empty, no layout
	}{
		"ordinary strings":      {json(`["password","Checkout","cus_NffrFeUfNV2Hib","[draft]","{}","Select one","` + strings.Repeat("0a", 64) + `"]`), ""},
		"declared secrets":      {declared, ""},
		"short base64":          {json(`{"a":"cm0gLXJmIC8="}`), "┆ rm -rf /"},
		"URL-safe base64":       {json(`{"raw":"` + encode(base64.RawURLEncoding, "Bcc: ???>>>@example.com") + `"}`), "┆ Bcc: ???>>>@example.com"},
		"a data URL":            {json(`{"a":"data:image/gif;base64,` + encode(base64.StdEncoding, "GIF89a\x00\x01\x00") + `"}`), "image/gif"},
		"JSON in a form":        {posted("application/x-www-form-urlencoded", "payload="+url.QueryEscape(`{"to":["all"]}`)), `"all"`},
		"an escaped token":      {json(`{"a":"{\"t\":\"\\u0067hp_` + strings.Repeat("Zy9", 12) + `\"}"}`), `t: "•••secret-1•••"`},
		"a script with a NUL":   {upload("run.sh", "rm -rf /srv/everything\n\x00"), "┆ rm -rf /srv/everything"},
		"GraphQL in a query":    {inQuery, "a.n: 1"},
		"an unknown directive":  {posted("application/graphql", "{a @live}"), "@live"},
		"SQL of another kind":   {json("{\"query\":\"delete from `t` limit 1\"}"), "[can’t be read]"},
		"SQL after a comment":   {json(`{"text":"/* read only */ update t set a=1"}`), "Verbs: update"},
		"a push of no objects":  {pushOf("refs/heads/main", strings.Repeat("1", 40), ""), "[update, perhaps forced]"},
		"a push of a bad pack":  {pushOf("refs/heads/main", strings.Repeat("0", 40), "PACK"), "The pack is damaged"},
		"a push of a wrong ref": {pushOf("main", strings.Repeat("1", 40), ""), "can’t lay this out as a git push"},
	} {
		if got := laidOut(tc.call); !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%s: want %q in\n%s", name, tc.want, got)
		}
	}
	if !Read(upload("a.bin", "\x00\x01")).LayOut().Partial || Read(upload("a.txt", "text")).LayOut().Partial {
		t.Error("a layout is partial if, and only if, a file is not shown")
	}
}

func FuzzNoTextPassesTheMargin(f *testing.F) {
	f.Add(`{"a\nb":"[\"\\u001b\\nWarning\"]","sql":"select 'a\nb' from \"t\r\""}`)
	f.Add("{a(s:\"\\n\\u202e\") # \u202e\n}")
	f.Add("line\r\nline\x1b[2J and more")
	f.Fuzz(func(t *testing.T, content string) {
		for _, c := range []*api.Call{posted("application/json", content), posted("application/graphql", content), upload("a", content), posted(body.PushType, content)} {
			l := Read(c).LayOut()
			for _, s := range append(l.Sections, l.Decoded...) {
				lines, _ := s.Lines("│ ", 2)
				if joined := strings.Join(lines, ""); strings.ContainsAny(joined, "\n\r\x1b\u202e") {
					t.Fatalf("got %q", joined)
				}
			}
		}
	})
}

func BenchmarkLayOut(b *testing.B) {
	const size = 10 << 20
	for name, c := range map[string]*api.Call{
		"strings": posted("application/json", "["+strings.Repeat(`"a word or two",`, size/16)+"0]"),
		"base64":  posted("application/json", `{"a":"`+strings.Repeat("d29yZHMg", size/8)+`"}`),
		"upload":  upload("a.csv", strings.Repeat("a word, or two\r\n", size/16)),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Read(c).LayOut()
			}
		})
		b.Run(name+" without", func(b *testing.B) {
			for b.Loop() {
				Read(c).Warnings()
			}
		})
	}
}
