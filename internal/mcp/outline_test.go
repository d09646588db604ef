package mcp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
)

type found struct{ Outline, Digest string }

func finding(outline, whole string) found {
	return found{outline, approval.Sum([]byte(whole)).String()}
}

// readInPieces returns the messages and event IDs in a text that arrives size bytes at a time.
func readInPieces(text string, size int, events bool) (messages []found, ids []string) {
	o := &outliner{keep: 2, emit: func(outline gjson.Result, digest approval.Digest) {
		messages = append(messages, found{strings.Clone(outline.Raw), digest.String()})
	}}
	write := o.write
	if events {
		write = (&eventReader{data: o, onID: func(id []byte) { ids = append(ids, string(id)) }}).write
	}
	for piece := range slices.Chunk([]byte(text), size) {
		write(piece)
	}
	return messages, ids
}

func TestMessagesAreFoundHoweverTheyAreCut(t *testing.T) {
	const (
		reply   = `{"result":{"content":[{"text":"}]\"\\","isError":true}],"isError":false},"id":"\"{"}`
		outline = `{"result":{"content":[],"isError":false},"id":"\"{"}`
		note    = `{"method":"n"}`
	)
	one := []found{finding(outline, reply)}
	for name, tc := range map[string]struct {
		text   string
		events bool
		want   []found
		ids    []string
	}{
		"JSON":            {text: " " + reply + "\n", want: one},
		"batch":           {text: "[" + note + " ,\n" + reply + "]", want: []found{finding(note, note), one[0]}},
		"truncated":       {text: reply[:len(reply)-1]},
		"a page":          {text: "<p>" + reply},
		"not JSON":        {text: `{id:1}`},
		"event":           {text: "event: message\nid: 1\ndata: " + reply + "\n\n", events: true, want: one, ids: []string{"1"}},
		"BOM and CRLF":    {text: "\uFEFFid:a b\r\ndata:\r\n\r\n: hello\r\ndata:" + reply + "\r\n\r\n", events: true, want: one, ids: []string{"a b"}},
		"CR":              {text: "data: " + note + "\r\rdata: " + reply + "\r\r", events: true, want: []found{finding(note, note), one[0]}},
		"several lines":   {text: "data: {\r\n: between\ndata\ndata:  \"id\":1}\n\n", events: true, want: []found{finding("{\n\n \"id\":1}", "{\n\n \"id\":1}")}},
		"after a cut one": {text: "data: {\"a\":\"\n\ndata: " + reply + "\n\n", events: true, want: one},
		"another type":    {text: "event: x\ndata: " + note + "\n\ndata: " + reply + "\n\n", events: true, want: one},
		"not data":        {text: ": " + reply + "\ndatas: " + reply + "\n" + reply + "\nid\n\n", events: true},
	} {
		for size := 1; size <= len(tc.text); size++ {
			got, ids := readInPieces(tc.text, size, tc.events)
			if diff := cmp.Diff(tc.want, got) + cmp.Diff(tc.ids, ids); diff != "" {
				t.Errorf("%s, in pieces of %d: %s", name, size, diff)
				break
			}
		}
	}
}

func TestAHugeResultHasASmallOutline(t *testing.T) {
	reply := `{"id":1,"result":{"content":` + strings.Repeat("[", maxOutline) + strings.Repeat("]", maxOutline) + `}}`
	got, _ := readInPieces("data: "+reply+"\n\n", 32<<10, true)
	if diff := cmp.Diff([]found{finding(`{"id":1,"result":{"content":[]}}`, reply)}, got); diff != "" {
		t.Error(diff)
	}
	if got, _ := readInPieces(`{"id":1,"error":"`+strings.Repeat("x", maxOutline)+`"}`, 32<<10, false); got != nil {
		t.Error("an outline past the limit was kept")
	}
}

func FuzzOutline(f *testing.F) {
	f.Add(`{"id":1,"result":{"a":[{"b":"\"}"}],"isError":true}}`, uint8(3))
	f.Add("id: 1\r\ndata: {\"id\":\ndata: 1}\n\n", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		for _, events := range []bool{false, true} {
			whole, wholeIDs := readInPieces(text, len(text)+1, events)
			cut, cutIDs := readInPieces(text, int(size)+1, events)
			if !slices.Equal(whole, cut) || !slices.Equal(wholeIDs, cutIDs) {
				t.Fatalf("whole: %v %q, in pieces: %v %q", whole, wholeIDs, cut, cutIDs)
			}
			if object := strings.TrimSpace(text); !events && json.Valid([]byte(text)) && object[0] == '{' {
				if len(whole) != 1 || whole[0] != finding(whole[0].Outline, object) {
					t.Fatalf("found %v", whole)
				}
			}
		}
	})
}
