package body_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/internal/body"
)

var noID, oldID, newID = strings.Repeat("0", 40), strings.Repeat("a", 40), strings.Repeat("b", 40)

// packets writes pkt-lines, with a flush for each empty string.
func packets(lines ...string) (out string) {
	for _, line := range lines {
		if line == "" {
			out += "0000"
		} else {
			out += fmt.Sprintf("%04x%s", len(line)+4, line)
		}
	}
	return out
}

func update(ref string) string { return oldID + " " + newID + " " + ref }

func certificate(lines ...string) string {
	all := append([]string{"push-cert\x00 report-status", "certificate version 0.1\n", "\n"}, lines...)
	return packets(append(all, "-----BEGIN SSH SIGNATURE-----\n", "x\n", "push-cert-end\n", "")...)
}

func TestPush(t *testing.T) {
	push, err := body.DecodePush(posted(body.PushType, packets("shallow "+oldID+"\n", update("refs/heads/é")+"\x00 report-status push-options",
		noID+" "+newID+" refs/tags/v1\n", noID+" "+noID+" refs/heads/old", "", "ci.skip", "")+"PACK1"))
	want := &body.Push{
		Updates:      []body.RefUpdate{{Ref: "refs/heads/é", Old: oldID, New: newID}, {Ref: "refs/tags/v1", Old: noID, New: newID}, {Ref: "refs/heads/old", Old: noID, New: noID}},
		Capabilities: []string{"report-status", "push-options"}, Shallow: []string{oldID}, Options: []string{"ci.skip"}, Pack: []byte("PACK1"),
	}
	if diff := cmp.Diff(want, push); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for i, u := range push.Updates {
		if u.Creates() != (i == 1) || u.Deletes() != (i == 2) {
			t.Errorf("%s: creates %t, deletes %t", u.Ref, u.Creates(), u.Deletes())
		}
	}
	signed, err := body.DecodePush(posted(body.PushType, certificate(update("refs/heads/main")+"\n")))
	if err != nil || len(signed.Updates) != 1 || signed.Doubt() == nil || push.Doubt() == nil {
		t.Errorf("got %+v, %v; a certificate and options must each raise a doubt", signed, err)
	}
}

var badPushes = map[string]string{
	"no flush":                    packets(update("refs/heads/a")),
	"a length past the end":       "ffff" + update("refs/heads/a"),
	"a signed length":             "+" + packets(update("refs/heads/a"), "")[1:],
	"a delimiter":                 "0001" + packets(update("refs/heads/a"), ""),
	"an empty line":               packets(update("refs/heads/a")) + "0004" + packets(update("refs/heads/b"), ""),
	"commands after the flush":    packets(update("refs/heads/a"), "", update("refs/heads/b"), ""),
	"a pack after a probe":        "0000PACK",
	"capabilities on a later one": packets(update("refs/heads/a"), update("refs/heads/b")+"\x00push-options", ""),
	"a tab in the capabilities":   packets(update("refs/heads/a")+"\x00a\tpush-options", ""),
	"two commands on a line":      packets(update("refs/heads/a")+"\n"+update("refs/heads/b"), ""),
	"a ref twice":                 packets(update("refs/heads/a"), update("refs/heads/a"), ""),
	"a ref that leads upward":     packets(update("refs/heads/bot/../main"), ""),
	"a ref outside refs":          packets(update("HEAD"), ""),
	"an ID of another hash":       packets(oldID+" "+noID+strings.Repeat("1", 24)+" refs/heads/a", ""),
	"a ref that is not UTF-8":     packets(update("refs/heads/\xff"), ""),
	"commands and a certificate":  packets(update("refs/heads/a")) + certificate(update("refs/heads/b")+"\n"),
	"two signatures":              certificate(update("refs/heads/a")+"\n", "-----BEGIN PGP SIGNATURE-----\n", update("refs/heads/b")+"\n"),
	"a line cut in two":           certificate(update("refs/heads/ma"), "in\n"),
	"a header cut before its end": packets("push-cert\x00", "certificate version 0.1", "\n", update("refs/heads/a")+"\n", "-----BEGIN X\n", "push-cert-end\n", ""),
	"too many lines":              strings.Repeat(packets("shallow "+oldID), 10_001) + "0000",
}

func TestPushesWithTwoReadings(t *testing.T) {
	good := []byte(packets(update("refs/heads/a"), ""))
	requests := map[string]body.Request{
		"a query":      {Method: "POST", ContentType: body.PushType, RawQuery: "service=x", Content: good},
		"another type": {Method: "POST", ContentType: urlencoded, Content: good},
		"a PUT":        {Method: "PUT", ContentType: body.PushType, Content: good},
	}
	for name, content := range badPushes {
		requests[name] = posted(body.PushType, content)
	}
	for name, r := range requests {
		if push, err := body.DecodePush(r); !errors.Is(err, body.ErrAmbiguous) || body.IsProbe(r) {
			t.Errorf("%s: got %.100v, %v", name, push, err)
		}
	}
}

func TestRefsAreThoseThatGitAccepts(t *testing.T) {
	for _, name := range []string{"a", "a/b.c", "a@b", "@", "é", "-a", "a%b", "a.locks", "a..b", ".a", "a/.b", "a.", "a/", "a//b", "a.lock", "a.lock/b",
		"a b", "a~", "a^", "a:", "a?", "a*", "a[", `a\b`, "a@{1}", "a\x7f", "a\tb"} {
		ref := "refs/heads/" + name
		_, err := body.DecodePush(posted(body.PushType, packets(update(ref), "")))
		if gitErr := exec.Command("git", "check-ref-format", ref).Run(); (err == nil) != (gitErr == nil) {
			t.Errorf("%q: got %v, and from git %v", ref, err, gitErr)
		}
	}
}

func TestAPushIsLikeAnotherWithTheSameUpdates(t *testing.T) {
	likeness := func(rest string, lines ...string) [32]byte {
		sum, ok := body.Likeness([]byte(packets(append(lines, "")...)+rest), body.PushType)
		if !ok {
			t.Fatalf("%q has no likeness", lines)
		}
		return sum
	}
	first := update("refs/heads/a") + "\x00push-options"
	want := likeness("0000PACK1", first+" session-id=1")
	if likeness("0000PACK2", first+" session-id=2") != want {
		t.Error("the pack or the session counts")
	}
	for _, other := range [][32]byte{
		likeness(packets("ci.skip", ""), first), likeness("0000", first+" atomic"), likeness("0000", first, update("refs/heads/b")),
		likeness("0000", strings.Replace(first, newID, noID, 1)), likeness("0000", strings.Replace(first, oldID, noID, 1)),
	} {
		if other == want {
			t.Error("another push is alike")
		}
	}
}

// A push that is accepted has no byte before its pack that the result does not account for.
func FuzzPush(f *testing.F) {
	f.Add(packets("shallow "+oldID, update("refs/heads/a")+"\x00push-options", "", "x", "") + "PACK")
	f.Add(certificate(update("refs/heads/a") + "\n"))
	for _, content := range badPushes {
		f.Add(content[:min(len(content), 500)])
	}
	f.Fuzz(func(t *testing.T, content string) {
		push, err := body.DecodePush(posted(body.PushType, content))
		if err != nil {
			return
		}
		for _, u := range push.Updates {
			if !strings.Contains(content, u.Old+" "+u.New+" "+u.Ref) || strings.ContainsAny(u.Ref, " \x00\n") {
				t.Fatalf("%+v is not in the push", u)
			}
		}
		lines := 0
		for _, rest, ok := body.CutPacket([]byte(content)); ok; _, rest, ok = body.CutPacket(rest) {
			lines++
		}
		if push.Certificate == "" && lines != len(push.Shallow)+len(push.Updates) || !strings.HasSuffix(content, "0000"+string(push.Pack)) {
			t.Fatalf("%d lines gave %+v", lines, push)
		}
	})
}
