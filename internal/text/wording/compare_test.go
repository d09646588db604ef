package wording

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
)

func arguments(target, contentType, content string) *api.Call {
	return &api.Call{
		Method: "POST", URL: "http://tools.test" + target, Body: []byte(content),
		Fields: []api.Field{{Namespace: approval.Header, Name: "content-type", Value: []byte(contentType)}},
	}
}

func TestWhatCountsAsASlightDifference(t *testing.T) {
	const unlike = "unlike"
	json := func(content string) *api.Call { return arguments("/a", "application/json", content) }
	form := func(content string) *api.Call {
		return arguments("/a", "application/x-www-form-urlencoded", content)
	}
	at := func(target string) *api.Call { return arguments(target, "application/json", "{}") }
	upload := func(boundary, content string) *api.Call {
		return arguments("/a", "multipart/form-data; boundary="+boundary, "--"+boundary+"\r\n\r\n"+content+"\r\n--"+boundary+"--")
	}
	long, edge := strings.Repeat("é", 5000), strings.Repeat("é", margin/2)
	for name, c := range map[string]struct {
		this, other *api.Call
		want        string
	}{
		"spelling and order":    {json(`{"a":"é","b":1}`), json(`{ "b":1, "a":"\u00e9" }`), ""},
		"one of two":            {json(`{"id":"x","n":5}`), json(`{"n":70,"id":"x"}`), "body n 5 70;"},
		"a number and a string": {json(`{"id":"x","n":5}`), json(`{"id":"x","n":"5"}`), `body n 5 "5";`},
		"added and removed":     {json(`{"a":1,"b":2,"c":3}`), json(`{"a":1,"b":2,"d":4}`), "body c 3 -;body d - 4;"},
		"nothing in common":     {json(`{"id":"ch_1","n":5000}`), json(`{"id":"ch_2","n":4000}`), unlike},
		"too many":              {json(`[0,0,0,0,0,0,0,1,1,1,1,1,1]`), json(`[0,0,0,0,0,0,0,2,2,2,2,2,2]`), unlike},
		"part of a lone value":  {json(`{"run":"rm -r /tmp/a"}`), json(`{"run":"rm -r /tmp/b"}`), `body run "rm -r /tmp/a" "rm -r /tmp/b";`},
		"all of a lone value":   {json(`{"run":"rm -r /tmp/a"}`), json(`{"run":"date"}`), unlike},
		"deep in a long value":  {form("t=" + long + "1" + long), form("t=" + long + "2" + long), "body t …" + edge + "1" + edge + "… …" + edge + "2" + edge + "…;"},
		"repeats keep order":    {form("k=1&j=1&a=1&a=2"), form("k=1&j=1&a=2&a=1"), "body a 1 2;body a 2 1;"},
		"two readings":          {json(`{"a":1,"a":2}`), json(`{"a":1,"a":3}`), `body  {"a":1,"a":2} {"a":1,"a":3};`},
		"a new boundary":        {upload("one", "hello"), upload("another", "hello"), ""},
		"the query":             {at("/a?id=1&force=0"), at("/a?force=1&id=1"), "query force 0 1;"},
		"the path":              {at("/orders/17/cancel"), at("/orders/18/cancel"), "url path /orders/17/cancel /orders/18/cancel;"},
		"another route":         {arguments("/refunds", "text/plain", "same"), arguments("/payouts", "text/plain", "same"), unlike},
	} {
		differences, slight := Read(c.this).Values().Compare(Read(c.other).Values())
		got := map[bool]string{false: unlike}[slight]
		side := func(value *string) string {
			if value == nil {
				return "-"
			}
			return *value
		}
		for _, d := range differences {
			got += fmt.Sprintf("%s %s %s %s;", d.Part, d.Name, side(d.This), side(d.Other))
		}
		if got != c.want {
			t.Errorf("%s: got %.300q, want %q", name, got, c.want)
		}
	}
}

func TestALongKeyIsNotRepeatedForEachValueBeneathIt(t *testing.T) {
	content := `{"` + strings.Repeat("k", 500_000) + `":[` + strings.Repeat("0,", 1000) + `0]}`
	if r := Read(arguments("/a", "application/json", content)).Values(); r.values[place{part: "body"}] != content {
		t.Errorf("it was read as %d values", len(r.values))
	}
}
