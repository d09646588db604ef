package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// testdata/format1 is a backup, and a data directory after a crash, as format 1
// wrote them. Every later release must read them. Its keys protect nothing.
const format1 = "testdata/format1"

var writeFormat1 = flag.Bool("write-format1", false, "write "+format1+" again; never once format 1 has been released")

func fixtureSite(t *testing.T) *site {
	site := newSite(t, "")
	site.opts.now = func() time.Time { return time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC) }
	return site
}

func (n node) describeCalls() []byte {
	calls, _, err := n.Calls(n.tb.Context(), Filter{})
	check(n.tb, err)
	slices.Reverse(calls)
	var described []any
	for _, c := range calls {
		args, _ := n.Arguments(c.Ref, 0)
		described = append(described, map[string]any{
			"ref": c.Ref, "state": c.State, "id": c.CallID, "path": c.Path, "twin": c.Twin, "revision": c.Revision,
			"binding": c.Current.Binding.String(), "votes": len(c.Votes), "opened": c.OpenedAt, "due": c.Due(),
			"status": c.Outcome.Status, "stopped_by": c.Stop.Name, "has_arguments": args != nil && args.Binding.Digest() == c.Current.Binding,
		})
	}
	text, err := json.MarshalIndent(described, "", "\t")
	check(n.tb, err)
	return append(text, '\n')
}

func makeFormat1(t *testing.T) {
	site := fixtureSite(t)
	n := site.open(ring(128), stopFolding)
	n.run(allowed("pruned", "1"))
	n.prune(time.Time{})
	n.run(allowed("responded", "1"))
	n.approved("approved", "1")
	n.fold()
	n.propose("", "1")
	check(t, n.reject(n.propose("rejected", "2")))
	edit := asked("edited", "less")
	check(t, second(n.Update(n.propose("edited", "more"), &edit.Arguments, func(s *approval.Step, c *approval.Call) error {
		return c.Edit(s, dana, c.Current.Binding, edit.Digests, "too much", &edit.Terms)
	})))
	check(t, n.Put(Record{"session", "s"}, []byte("dana"), time.Hour))
	check(t, n.Freeze(Scope{Agent: "bot2"}, oncall, "drill"))
	check(t, second(n.RotateKey(oncall)))
	n.spend(allowed("running", "1"), approval.Go)
	backup := n.backup()
	n.abandon()
	check(t, n.saveCheckpoint())

	check(t, os.MkdirAll(format1, 0o755))
	zip := func(name string, data []byte) {
		check(t, replaceFile(filepath.Join(format1, name+".gz"), 0o644, func(w io.Writer) error {
			zipped := gzip.NewWriter(w)
			_, _ = zipped.Write(data) // Close gives the error
			return zipped.Close()
		}))
	}
	for _, name := range zippedFiles {
		zip(name, site.read(name))
	}
	zip("backup", backup)
	for _, name := range plainFiles {
		copyFile(t, site.path(name), filepath.Join(format1, name))
	}
	check(t, os.WriteFile(filepath.Join(format1, "calls.json"), site.open().describeCalls(), 0o644))
}

var (
	plainFiles  = []string{signingKeyFile, publicKeyFile, argumentsKeyFile, checkpointFile}
	zippedFiles = []string{boltFile, journalFile}
)

func TestFormat1StillOpens(t *testing.T) {
	if *writeFormat1 {
		makeFormat1(t)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(format1, name))
		check(t, err)
		return data
	}
	unpack := func(t *testing.T) *site {
		site := fixtureSite(t)
		for _, name := range plainFiles {
			check(t, os.WriteFile(site.path(name), read(name), 0o600))
		}
		for _, name := range zippedFiles {
			unzipped, err := gzip.NewReader(bytes.NewReader(read(name + ".gz")))
			check(t, err)
			check(t, replaceFile(site.path(name), 0o600, func(w io.Writer) error { return second(io.Copy(w, unzipped)) }))
		}
		return site
	}
	serves := func(t *testing.T, site *site) {
		n := site.open()
		if diff := cmp.Diff(string(read("calls.json")), string(n.describeCalls())); diff != "" {
			t.Errorf("the calls read differently:\n%s", diff)
		}
		check(t, second(n.Get(Record{"session", "s"})))
		equal(t, n.Freezes()[0].Reason, "drill")
		n.spend(allowed("pruned", "1"), approval.AlreadyExecuted)
		n.spend(allowed("running", "1"), approval.OutcomeUnknown)
		n.spend(asked("edited", "more"), approval.Modified)
		n.run(asked("approved", "1"))
		n.propose("", "1")
		equal(t, n.rows(kv.Calls), 7)
		site.verify(n.exportOf(Range{}))
	}

	t.Run("bbolt", func(t *testing.T) { serves(t, unpack(t)) })
	t.Run("postgres", func(t *testing.T) {
		site := unpack(t)
		site.opts.Postgres = pgtest.Shared(t).DSN(t)
		check(t, second(Migrate(t.Context(), site.opts)))
		serves(t, site)
	})
	t.Run("backup", func(t *testing.T) {
		site := unpack(t)
		check(t, second(site.restore(read("backup.gz"))))
		n := site.openUnfrozen()
		n.spend(allowed("responded", "1"), approval.AlreadyExecuted)
		n.spend(asked("approved", "1"), approval.WasRevoked)
	})
}
