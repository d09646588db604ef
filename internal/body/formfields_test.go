package body_test

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/internal/body"
)

const urlencoded, withBoundary = "application/x-www-form-urlencoded", "multipart/form-data; boundary=XyZ"

func posted(contentType, content string) body.Request {
	return body.Request{Method: "POST", ContentType: contentType, Content: []byte(content)}
}

// parts takes each part with | for CRLF.
func parts(all ...string) string {
	return strings.ReplaceAll("--XyZ|"+strings.Join(all, "|--XyZ|")+"|--XyZ--|", "|", "\r\n")
}

const named = `Content-Disposition: form-data; name="a"`

func TestFormsAsClientsWriteThem(t *testing.T) {
	text := []body.FormField{{Name: "a", Value: "é 1"}}
	file := []body.FormField{{Name: "a", File: &body.File{Filename: "x.bin", ContentType: "image/png", Content: []byte("\xff\r\n")}}}
	for _, c := range []struct {
		r    body.Request
		want []body.FormField
	}{
		{posted("", ""), nil},
		{posted(urlencoded, "a=%C3%A9+1"), text},
		{posted(urlencoded+"; charset=ISO-8859-1", "a=1&&b&a=2"), []body.FormField{{Name: "a", Value: "1"}, {Name: "b"}, {Name: "a", Value: "2"}}},
		{posted(withBoundary, parts(named+"||é 1")), text},
		{posted(withBoundary, "--XyZ--"), nil},
		{posted(`multipart/form-data; boundary="XyZ"`, parts("Content-Type: text/plain; charset=utf-8|Content-Disposition: form-data; name=a||é 1")), text},
		{posted(withBoundary, parts(named+"|Content-Length: 4|Content-Transfer-Encoding: 8bit||é 1")), text},
		{posted(withBoundary, parts(named+"; filename=\"x.bin\"|content-type: image/png||\xff|")), file},
		{posted(withBoundary, parts(named+"; filename=x.bin; filename*=utf-8''x.bin|Content-Type: image/png||\xff|")), file},
	} {
		got, err := body.DecodeForm(c.r)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", c.r.Content, err, diff)
		}
	}
}

var twoWayForms = map[string]body.Request{
	"a semicolon":            posted(urlencoded, "a=1;a=2"),
	"a bad escape":           posted(urlencoded, "a=%zz"),
	"JSON":                   posted(urlencoded, ` {"a":2,"x":"&a=1&"}`),
	"a byte order mark":      posted(urlencoded, "\uFEFFa=1"),
	"too many pairs":         posted(urlencoded, strings.Repeat("&", 1000)+"a=1"),
	"another charset":        posted(urlencoded+"; charset=ibm037", "a=1"),
	"Latin-1 beyond ASCII":   posted(urlencoded+"; charset=iso-8859-1", "a=%C3%A9"),
	"a charset in a field":   posted(urlencoded, "_charset_=utf-16&a=1"),
	"the body of a GET":      {Method: "GET", ContentType: urlencoded, Content: []byte("a=1")},
	"a Content-Encoding":     {Method: "POST", ContentType: urlencoded, Content: []byte("a=1"), Encoded: true},
	"two boundaries":         posted(withBoundary+"; boundary*=utf-8''b", parts(named+"||1")),
	"a preamble":             posted(withBoundary, "x\r\n"+parts(named+"||1")),
	"an epilogue":            posted(withBoundary, parts(named+"||1")+parts(named+"||2")),
	"no end":                 posted(withBoundary, strings.TrimSuffix(parts(named+"||1"), "--\r\n")),
	"a bare line feed":       posted(withBoundary, parts(named+"||1\n--XyZ|"+named+"||2")),
	"a longer boundary":      posted(withBoundary, parts(named+"||1|--XyZ |"+named+"||2")),
	"a line feed in headers": posted(withBoundary, parts(named+"|Content-Type: text/plain\n\n2||1")),
	"two dispositions":       posted(withBoundary, parts(named+"|"+named+"||1")),
	"a folded header":        posted(withBoundary, parts(named+"| ; filename=x||1")),
	"two names":              posted(withBoundary, parts(named+`; name="b"||1`)),
	"an extended name":       posted(withBoundary, parts(named+`; name*=utf-8''b||1`)),
	"an escape in a name":    posted(withBoundary, parts(`Content-Disposition: form-data; name="\a"||1`)),
	"a name in a filename":   posted(withBoundary, parts(named+`; filename="x; name=b"||1`)),
	"two filenames":          posted(withBoundary, parts(named+`; filename="x.txt"; filename*=utf-8''x.sh||1`)),
	"an empty filename":      posted(withBoundary, parts(named+`; filename=""||1`)),
	"a transfer encoding":    posted(withBoundary, parts(named+"|Content-Transfer-Encoding: quoted-printable||=31")),
	"a wrong length":         posted(withBoundary, parts(named+"|Content-Length: 1||10")),
	"a part's own charset":   posted(withBoundary, parts(named+"|Content-Type: text/plain; charset=utf-16||10")),
	"a file with no name":    posted(withBoundary, parts(named+"|Content-Type: application/octet-stream||1")),
	"too many parts":         posted(withBoundary, parts(strings.Split(strings.Repeat(named+"||1,", 1000)+named+"||1", ",")...)),
}

func TestFormsWithTwoReadings(t *testing.T) {
	for name, r := range twoWayForms {
		if fields, err := body.DecodeForm(r); !errors.Is(err, body.ErrAmbiguous) || fields != nil {
			t.Errorf("%s: got %.3v, %v", name, fields, err)
		}
	}
}

// Whatever DecodeForm accepts, the standard library must read alike.
func FuzzForm(f *testing.F) {
	f.Add(parts(named+"||1", named+`; filename="x"|Content-Type: a/b||2`))
	f.Add("a=1&b=%20")
	for _, r := range twoWayForms {
		f.Add(string(r.Content[:min(len(r.Content), 500)]))
	}
	f.Fuzz(func(t *testing.T, content string) {
		if fields, err := body.DecodeForm(posted(urlencoded, content)); err == nil {
			got := url.Values{}
			for _, field := range fields {
				got.Add(field.Name, field.Value)
			}
			if want, err := url.ParseQuery(content); err != nil || !cmp.Equal(got, want) {
				t.Fatalf("got %q, and net/url %q, %v", got, want, err)
			}
		}
		fields, err := body.DecodeForm(posted(withBoundary, content))
		if err != nil || len(fields) == 0 {
			return
		}
		reader := multipart.NewReader(strings.NewReader(content), "XyZ")
		for _, field := range fields {
			part, err := reader.NextPart()
			if err != nil {
				t.Fatal(err)
			}
			got := []byte(field.Value)
			if field.File != nil {
				got = field.File.Content
			}
			if want, err := io.ReadAll(part); err != nil || !bytes.Equal(got, want) || part.FormName() != field.Name {
				t.Fatalf("got %+v, and mime/multipart %q = %q, %v", field, part.FormName(), want, err)
			}
		}
		if _, err := reader.NextPart(); !errors.Is(err, io.EOF) {
			t.Fatalf("mime/multipart finds more: %v", err)
		}
	})
}
