package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

func (n node) backup() []byte {
	n.tb.Helper()
	var b bytes.Buffer
	check(n.tb, n.Backup(n.tb.Context(), &b))
	return b.Bytes()
}

func (n node) exportOf(r Range) string {
	n.tb.Helper()
	var b strings.Builder
	check(n.tb, n.Export(n.tb.Context(), &b, r))
	return b.String()
}

// verify asserts that an export is intact and that no check fails.
func (s *site) verify(export string) *evidence.Report {
	s.tb.Helper()
	report, err := evidence.Check(strings.NewReader(export), evidence.Options{Keys: s.trusted()})
	check(s.tb, err)
	if report.Integrity.Outcome != evidence.Pass || report.Outcome == evidence.Fail {
		s.tb.Fatalf("the export does not verify: %+v", report)
	}
	return report
}

// restore puts a backup in place of the store, or takes the store as it is if there is none.
func (s *site) restore(backup []byte, exports ...string) (*Restored, error) {
	return Restore(s.tb.Context(), s.opts, s.restoration(backup, exports...))
}

func (s *site) restoration(backup []byte, exports ...string) Restoration {
	from := Restoration{By: oncall}
	if backup != nil {
		from.Backup = bytes.NewReader(backup)
	}
	for _, export := range exports {
		from.Exports = append(from.Exports, Export{"later.jsonl", strings.NewReader(export)})
	}
	return from
}

// loseDatabase points the site at an empty schema. A bbolt file stays, to be set aside.
func (s *site) loseDatabase() {
	if s.opts.Postgres != "" {
		s.opts.Postgres = pgtest.Shared(s.tb).DSN(s.tb)
	}
}

func (s *site) openUnfrozen() node {
	s.tb.Helper()
	n := s.open()
	is(s.tb, second(n.Spend(allowed("", "anything"))), ErrFrozen)
	check(s.tb, n.Unfreeze(Scope{}, oncall, ""))
	return n
}

func says(tb testing.TB, err error, words string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		tb.Fatalf("got the error %v, want one that says %q", err, words)
	}
}

func TestARestoredStoreSpendsNothingAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		done := n.run(allowed("done", "1"))
		n.propose("pending", "1")
		stale := n.approved("spent later", "1")
		running := n.spend(allowed("running", "1"), approval.Go).Call.Ref
		check(t, n.Put(Record{"session", "s"}, []byte("dana"), 0))
		check(t, n.Freeze(Scope{Agent: "bot2"}, oncall, "kept"))
		backup := n.backup()
		n.run(asked("spent later", "1"))
		check(t, n.Close())

		site.loseDatabase()
		site.pass(48 * time.Hour)
		r, err := site.restore(backup)
		check(t, err)
		equal(t, fmt.Sprint(r.Revoked, r.Unknown, r.Events, r.Learned, r.Reached), "2 1 10 10 12")
		equal(t, r.SetAside != "", site.opts.Postgres == "")

		again := site.openUnfrozen()
		again.spend(allowed("done", "1"), approval.AlreadyExecuted)
		again.spend(asked("pending", "1"), approval.WasRevoked)
		again.spend(asked("spent later", "1"), approval.WasRevoked)
		again.spend(allowed("running", "1"), approval.OutcomeUnknown)
		again.wantTimeline(done, "refused")
		again.wantTimeline(stale, "revoked refused")
		again.wantTimeline(running, "finished:unknown refused")
		is(t, second(again.Get(Record{"session", "s"})), ErrNotFound)
		equal(t, again.Freezes()[0].Reason, "kept")
		equal(t, again.rows(kv.Open)+again.rows(kv.Pending)+again.rows(kv.Records), 0)
		again.run(allowed("new", "1"))

		archive, err := os.ReadFile(r.Archive)
		check(t, err)
		old, current := site.verify(string(archive)), site.verify(again.exportOf(Range{}))
		first := again.events()[0]
		cited, err := site.trusted().Open(first.Checkpoint)
		check(t, err)
		equal(t, first.Type, evidence.Restored)
		equal(t, fmt.Sprint(cited.Origin, cited.Size), fmt.Sprint(n.origin, old.Range.Events))
		if current.Range.Origin == n.origin {
			t.Error("the key signs two histories of " + n.origin)
		}
	})
}

func TestRestoreLearnsFromLaterExports(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ran := n.approved("approved", "1")
		n.Finish(ran, n.spend(asked("approved", "1"), approval.Go).Attempt, approval.Outcome{Result: evidence.NotSent}, Reply{})
		running := n.spend(allowed("running", "1"), approval.Go).Call.Ref
		backup, early := n.backup(), n.exportOf(Range{})

		n.run(asked("approved", "1"))
		n.Finish(running, 1, responded, Reply{})
		n.run(allowed("new", "1"))
		n.spend(allowed("cut short", "1"), approval.Go)
		check(t, n.reject(n.propose("rejected", "1")))
		n.propose("open", "1")
		check(t, second(n.RotateKey(oncall)))
		later := n.exportOf(Range{})
		check(t, n.Close())
		site.loseDatabase()

		_, err := site.restore(backup, strings.Replace(later, `"new"`, `"old"`, 1))
		says(t, err, "later.jsonl: it does not verify")
		_, err = site.restore(backup, newSite(t, "").open().exportOf(Range{}))
		says(t, err, "wrong key")

		r, err := site.restore(backup, later, early)
		check(t, err)
		equal(t, fmt.Sprint(r.CallIDs, r.Revoked, r.Unknown, r.Reached-r.Learned), "4 1 1 0")
		n = site.openUnfrozen()
		for _, id := range []string{"approved", "running", "new"} {
			equal(t, n.spend(allowed(id, "1"), approval.AlreadyExecuted).Call.Outcome, responded)
		}
		n.spend(allowed("cut short", "1"), approval.OutcomeUnknown)
		n.spend(allowed("rejected", "1"), approval.WasRejected)
		n.spend(allowed("open", "1"), approval.WasRevoked)
		equal(t, n.rows(kv.Open)+n.rows(kv.Pending), 0)
		site.verify(n.exportOf(Range{}))
	})
}

func TestRestoreInPlaceAfterARollback(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		n.approved("a", "1")
		check(t, n.Close())
		rollBack := site.snapshot()
		n = site.open()
		n.run(asked("a", "1"))
		n.run(allowed("b", "1"))
		gapped := n.exportOf(Range{From: 5})
		check(t, n.Close())
		rollBack()
		site.refuses(ErrBehind, "restore --in-place")
		other := site.withSameKeys()
		copyFile(t, site.path(checkpointFile), other.path(checkpointFile))

		r, err := site.restore(nil, gapped)
		check(t, err)
		equal(t, fmt.Sprint(r.Events, r.Learned, r.Reached), "3 3 8")
		n = site.openUnfrozen()
		n.spend(asked("a", "1"), approval.WasRevoked)
		n.spend(allowed("b", "1"), approval.AlreadyExecuted)
		if site.opts.Postgres != "" {
			other.open() // its checkpoint is of the log that was replaced
		}
		check(t, n.Close())

		rollBack()
		site.refuses(ErrBehind, "or is another one")
	})
}

func TestRestoreOfADamagedFile(t *testing.T) {
	site := newSite(t, "")
	n := site.open(stopApplying)
	n.approved("a", "1")
	backup := n.backup()
	check(t, n.Close())
	n = site.open(stopApplying)
	n.spend(asked("a", "1"), approval.Go)
	check(t, n.Close())

	// Each of the first two pages has the number of its commit at byte 64.
	file, newest := site.read(boltFile), 0
	if page := os.Getpagesize(); binary.NativeEndian.Uint64(file[page+64:]) > binary.NativeEndian.Uint64(file[64:]) {
		newest = page
	}
	clear(file[newest:][:80])
	site.write(boltFile, file)
	r, err := site.restore(nil)
	check(t, err)
	equal(t, r.Revoked, 1) // bbolt had fallen back to before the spend
	equal(t, r.Damage, boltFile+" had an invalid meta page")

	check(t, os.Truncate(site.path(boltFile), 0))
	is(t, second(site.restore(nil)), ErrDamaged)
	check(t, second(site.restore(backup)))
	site.openUnfrozen().spend(asked("a", "1"), approval.WasRevoked)
}

func TestRestoreLeavesALiveDatabaseAlone(t *testing.T) {
	t.Parallel()
	site := postgresSite(t)
	n := site.open()
	says(t, second(site.restore(n.backup())), "already holds a store")

	from := site.restoration(nil)
	from.Exports = []Export{{"later.jsonl", io.MultiReader(
		readerFunc(func() { n.spend(allowed("a", "1"), approval.Go) }), strings.NewReader(n.exportOf(Range{})),
	)}}
	says(t, second(Restore(t.Context(), site.opts, from)), "stop every node")
	n.spend(allowed("a", "1"), approval.InProgress)

	// An idle node that was left running must not write to the new log.
	check(t, second(site.restore(nil)))
	is(t, second(n.Spend(allowed("b", "1"))), ErrBehind)
}

type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) { f(); return 0, io.EOF }

func TestRestoreWithLostKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		n.run(allowed("a", "1"))
		n.approved("b", "1")
		before, backup := n.exportOf(Range{}), n.backup()
		check(t, n.Close())

		stranger := newSite(t, "")
		check(t, stranger.open().Close())
		says(t, second(stranger.restore(backup)), "bring its keys")

		for _, name := range []string{signingKeyFile, argumentsKeyFile} {
			check(t, os.Remove(site.path(name)))
			says(t, second(site.restore(nil)), "--new-keys")
			check(t, second(Restore(t.Context(), site.opts, Restoration{NewKeys: true})))
			n = site.openUnfrozen()
			n.spend(allowed("a", "1"), approval.AlreadyExecuted)
			n.approved(name, "1")
			n.run(asked(name, "1"))
			site.verify(n.exportOf(Range{}))
			check(t, n.Close())
		}
		site.verify(before) // the old public key is still listed
	})
}

func TestABackupIsWholeOrRefused(t *testing.T) {
	site := newSite(t, "")
	n := site.open()
	n.approved("a", "1")
	backup := n.backup()
	check(t, n.Close())
	verify := func(b []byte) error { return second(VerifyBackup(bytes.NewReader(b))) }

	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	check(t, second(w.Write(backup)))
	check(t, w.Close())
	check(t, verify(zipped.Bytes()))
	is(t, verify(zipped.Bytes()[:zipped.Len()/2]), ErrBadBackup)

	for i := 0; i < len(backup); i += 3 {
		changed := bytes.Clone(backup)
		changed[i] ^= 0x40
		is(t, verify(changed), ErrBadBackup)
		is(t, verify(backup[:i]), ErrBadBackup)
	}
	says(t, verify(bytes.ReplaceAll(backup, []byte("\n"), []byte("\r\n"))), "copied as text")
	says(t, verify(append([]byte("\ufeff"), backup...)), "copied as text")
	is(t, verify(bytes.Replace(backup, []byte("backup/1"), []byte("backup/2"), 1)), ErrNewer)

	is(t, second(site.restore(backup[:len(backup)-1])), ErrBadBackup)
	site.open().run(asked("a", "1"))
	files, err := os.ReadDir(site.opts.Dir)
	check(t, err)
	equal(t, len(files), 6) // three keys, the store, its journal and its checkpoint
}

func TestABackupUnderLoadIsOneMoment(t *testing.T) {
	onBoth(t, func(t *testing.T, site *site) {
		n := site.open()
		ctx, stop := context.WithCancel(t.Context())
		var agents sync.WaitGroup
		for agent := range 32 {
			agents.Go(func() {
				for i := 0; ctx.Err() == nil && i < 200; i++ {
					if a, err := n.Spend(allowed(fmt.Sprint(agent, "/", i), "1")); err == nil {
						n.Finish(a.Call.Ref, a.Attempt, responded, Reply{})
					}
				}
			})
		}
		eventually(t, "there are several pages of calls", func() bool { return n.confirmed.Load().Size() > 4*sweepPage })
		backup := n.backup()
		stop()
		agents.Wait()
		check(t, n.Close())

		// Each back end takes the other's backup.
		if site.opts.Postgres != "" {
			site.opts.Postgres = ""
		} else {
			site.opts.Postgres = pgtest.Shared(t).DSN(t)
		}
		r, err := site.restore(backup)
		check(t, err)
		archive, err := os.ReadFile(r.Archive)
		check(t, err)
		n = site.open()
		calls := int(site.verify(string(archive)).Range.Calls)
		equal(t, n.rows(kv.Calls), calls)
		equal(t, n.rows(kv.IDs), calls)
		equal(t, r.Unknown, calls-bytes.Count(archive, []byte(`"finished"`)))
	})
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	site, dsn := newSite(t, ""), pgtest.Shared(t).DSN(t)
	to := site.opts
	to.Postgres = dsn
	says(t, second(Migrate(t.Context(), to)), "there is no store")

	n := site.open()
	n.run(allowed("pruned", "1"))
	n.prune(time.Time{})
	open, running := n.approved("open", "1"), n.spend(allowed("running", "1"), approval.Go).Call.Ref
	check(t, n.Put(Record{"session", "s"}, []byte("dana"), 0))
	before := n.exportOf(Range{})
	is(t, second(Migrate(t.Context(), to)), ErrLocked)
	check(t, n.Close())

	used := postgresSite(t)
	used.open()
	wrong := site.opts
	wrong.Postgres = used.opts.Postgres
	says(t, second(Migrate(t.Context(), wrong)), "already holds a store")
	site.opts.Postgres = dsn
	site.refuses(nil, "countersign migrate")

	log, err := Migrate(t.Context(), to)
	check(t, err)
	equal(t, log.Size, n.confirmed.Load().Size())

	// The file is retired, whatever it is named; and a run that was cut short can be repeated.
	site.opts.Postgres = ""
	site.refuses(errMoved, "")
	check(t, os.Rename(site.path(movedFile), site.path(boltFile)))
	site.refuses(errMoved, "")
	check(t, second(Migrate(t.Context(), to)))
	is(t, second(Migrate(t.Context(), to)), errMoved)

	site.opts.Postgres = dsn
	n = site.open()
	n.spend(allowed("pruned", "1"), approval.AlreadyExecuted)
	n.wantState(running, approval.Unknown)
	check(t, second(n.Arguments(open, 0)))
	check(t, second(n.Get(Record{"session", "s"})))
	n.run(asked("open", "1"))
	site.verify(before + n.exportOf(Range{From: log.Size}))
}
