package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

func (n node) file() *journaled { return n.db.(*journaled) }

func (n node) fold() {
	n.file().writer.Lock()
	defer n.file().writer.Unlock()
	check(n.tb, n.file().flush())
}

// stopFolding keeps commits in the journal alone, until it is a quarter full.
func stopFolding(o *Options) { o.foldDelay = time.Hour }

func ring(blocks uint64) func(*Options) { return func(o *Options) { o.journalBlocks = blocks } }

func (s *site) read(name string) []byte {
	s.tb.Helper()
	data, err := os.ReadFile(s.path(name))
	check(s.tb, err)
	return data
}

func (s *site) write(name string, data []byte) {
	s.tb.Helper()
	check(s.tb, os.WriteFile(s.path(name), data, 0o600))
}

// A crash is the files that one left. It has no checkpoint, so that only the
// journal can tell what is wrong.
type crash struct {
	*site
	db, journal []byte
}

func (s *site) crash(n node) crash {
	n.abandon()
	return crash{s, s.read(boltFile), s.read(journalFile)}
}

// leave puts the files back, with that journal or, for nil, none.
func (c crash) leave(journal []byte) {
	_ = os.Remove(c.path(checkpointFile))
	c.write(boltFile, c.db)
	if c.write(journalFile, journal); journal == nil {
		check(c.tb, os.Remove(c.path(journalFile)))
	}
}

func TestEveryCommitOutlastsACrash(t *testing.T) {
	t.Parallel()
	site, random := newSite(t, ""), rand.New(rand.NewPCG(1, 2))
	model := map[Record][]byte{}
	for range 25 {
		n := site.open(ring(16))
		for r, want := range model {
			got, _ := n.Get(r)
			equal(t, bytes.Equal(got, want), true)
		}
		for range random.IntN(40) {
			// From a part of one block to more than the journal takes, and nothing.
			r, value := Record{"test", fmt.Sprint(random.IntN(20))}, make([]byte, 1+random.IntN(1<<(9+random.IntN(8))))
			if value[0] = byte(random.Uint32()); random.IntN(5) == 0 {
				value = nil
			}
			check(t, n.Put(r, value, 0))
			model[r] = value
		}
		n.abandon()
	}
}

func TestAStoreThatWasClosedIsOneFile(t *testing.T) {
	site := newSite(t, "")
	n := site.open(stopFolding)
	n.run(allowed("a", "1"))
	stale := site.read(journalFile)
	check(t, n.Close())
	is(t, second(os.Stat(site.path(journalFile))), os.ErrNotExist)

	site.write(journalFile, stale) // as after a crash just before its removal
	site.open().spend(allowed("a", "1"), approval.AlreadyExecuted)
}

// When the power fails, any of a commit's sectors may have reached the disk.
func TestACommitThatWasCutShortNeverHappened(t *testing.T) {
	t.Parallel()
	site, random := newSite(t, ""), rand.New(rand.NewPCG(3, 4))
	r, value := Record{"test", "r"}, bytes.Repeat([]byte("x"), 3*blockRoom-100)
	n := site.open(ring(32), stopFolding)
	n.spend(allowed("a", "1"), approval.Go)
	for n.file().mark().next%32 != 31 || n.file().mark().next < 32 { // so that it goes around, over old commits
		check(t, n.Put(r, []byte("old"), 0))
	}
	n.fold()
	before := site.read(journalFile)
	check(t, n.Put(r, value, 0))
	c := site.crash(n)

	var written []int
	for at := 0; at < len(before); at += sectorSize {
		if !bytes.Equal(before[at:][:sectorSize], c.journal[at:][:sectorSize]) {
			written = append(written, at)
		}
	}
	equal(t, len(written), 3*sectorsPerBlock)
	for lost := range len(written) + 1 {
		torn := bytes.Clone(c.journal)
		for _, i := range random.Perm(len(written))[:lost] {
			copy(torn[written[i]:], before[written[i]:][:sectorSize])
		}
		c.leave(torn)
		n := site.open(ring(32))
		got, err := n.Get(r)
		check(t, err)
		equal(t, string(got), map[bool]string{true: string(value), false: "old"}[lost == 0])
		n.spend(allowed("a", "1"), approval.OutcomeUnknown)
		check(t, n.Close())
	}
}

func TestADamagedJournalIsNoticedAtStart(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	n := site.open(ring(32))
	n.abandon()
	another := site.read(journalFile)

	n = site.open(ring(32), stopFolding)
	ref := n.propose("a", "1")
	beforeApproval := site.read(journalFile)
	check(t, n.approve(ref))
	spend := n.file().mark().offset(0)
	n.spend(asked("a", "1"), approval.Go)
	c := site.crash(n)

	changed := func(change func([]byte)) []byte {
		journal := bytes.Clone(c.journal)
		change(journal)
		return journal
	}
	for name, damage := range map[string]struct {
		journal []byte
		want    error
	}{
		"missing":              {nil, ErrDamaged},
		"empty":                {[]byte{}, ErrDamaged},
		"cut before the spend": {c.journal[:spend], ErrDamaged},
		"another's":            {another, ErrDamaged},
		"the spend's number":   {changed(func(j []byte) { j[spend+7] ^= 1 }), ErrDamaged},
		"the spend's bytes":    {changed(func(j []byte) { j[spend+sectorSize+50] ^= 1 }), ErrDamaged},
		"the spend zeroed":     {changed(func(j []byte) { clear(j[spend:][:blockSize]) }), ErrDamaged},
		"the spend overlaid":   {changed(func(j []byte) { copy(j[spend:], beforeApproval[spend+blockSize:][:blockSize]) }), ErrDamaged},
		"the approval lost":    {changed(func(j []byte) { copy(j, beforeApproval[:spend]) }), ErrBehind},
	} {
		t.Log(name)
		c.leave(damage.journal)
		site.refuses(damage.want, "restore --in-place")
		equal(t, bytes.Equal(site.read(boltFile), c.db), true)

		// Whether or not the spend can still be read, the approval is of no more use.
		restored, err := site.restore(nil)
		check(t, err)
		equal(t, strings.Contains(restored.Damage, journalFile), true)
		n := site.openUnfrozen()
		if a, err := n.Spend(asked("a", "1")); err != nil || a.Attempt != 0 {
			t.Fatalf("after a restore: %+v, %v", a, err)
		}
		check(t, n.Close())
	}
	c.leave(changed(func(j []byte) { j[spend-2*blockSize] ^= 1 }))
	site.refuses(ErrDamaged, "has 2 later commits")

	c.leave(nil)
	check(t, os.Mkdir(site.path(journalFile), 0o700)) // to fail each read, as a bad sector would
	site.refuses(ErrDamaged, "can't be read past byte 0")
	check(t, second(site.restore(nil)))

	c.leave(c.journal)
	site.open().spend(asked("a", "1"), approval.OutcomeUnknown)
}

func TestAnOlderFileUnderTheSameJournalIsNoticed(t *testing.T) {
	for name, work := range map[string]func(node){
		"a commit too large for the journal": func(n node) { check(t, n.Put(Record{"test", "r"}, make([]byte, 8*blockSize), 0)) },
		"a whole turn of the ring": func(n node) {
			for range 20 {
				check(t, n.Put(Record{"test", "r"}, []byte("x"), 0))
			}
		},
	} {
		t.Log(name)
		site := newSite(t, "")
		n := site.open(ring(16), stopFolding)
		older := site.read(boltFile)
		work(n)
		n.spend(allowed("a", "1"), approval.Go)
		c := site.crash(n)
		c.db = older
		c.leave(c.journal)
		site.refuses(ErrBehind, "commits that don't follow")
	}
}

func TestAJournalsMarkIsChecked(t *testing.T) {
	site := newSite(t, "")
	c := site.crash(site.open(ring(16)))
	change := func(how func(*boltBackend) error) {
		c.leave(c.journal)
		bolt, err := openBolt(site.path(boltFile), false)
		check(t, err)
		check(t, errors.Join(how(bolt), bolt.Close()))
	}
	change(func(b *boltBackend) error { return b.apply(new(layer).writes, &mark{format: journalFormat + 1}) })
	site.refuses(ErrNewer, "its journal has format 2")
	change(func(b *boltBackend) error {
		return b.db.Update(func(t *bbolt.Tx) error {
			return t.Bucket(markKey).Put(markKey, flip(bytes.Clone(t.Bucket(markKey).Get(markKey))))
		})
	})
	site.refuses(ErrDamaged, "where its journal begins")
}

func TestACrashedStoreIsReadWhole(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	n := site.open(stopFolding)
	ref := n.spend(allowed("a", "1"), approval.Go).Call.Ref
	c := site.crash(n)

	n = site.openBare(func(o *Options) { o.ReadOnly = true })
	n.wantState(ref, approval.Running)
	check(t, n.Close())
	equal(t, bytes.Equal(site.read(boltFile), c.db) && bytes.Equal(site.read(journalFile), c.journal), true)

	restored, err := site.restore(nil)
	check(t, err)
	equal(t, restored.Unknown, 1)

	c.leave(c.journal)
	site.opts.Postgres = postgresSite(t).opts.Postgres
	check(t, second(Migrate(t.Context(), site.opts)))
	site.open().spend(allowed("a", "1"), approval.OutcomeUnknown)
}

func TestAnIdleStoreFolds(t *testing.T) {
	site := newSite(t, "")
	n := site.open(func(o *Options) { o.foldDelay = time.Millisecond })
	for _, id := range []string{"a", "b"} {
		ref := n.propose(id, "1")
		eventually(t, "bbolt has the call", func() (has bool) {
			check(t, n.file().bolt.View(func(tx kv.Tx) error { has = tx.Get(kv.Calls, []byte(ref)) != nil; return nil }))
			return has
		})
	}
}

func TestAFailedFoldShutsAnIdleStore(t *testing.T) {
	site := newSite(t, "")
	n := site.open(stopFolding)
	n.file().bolt.db.MaxSize = 1
	check(t, n.Put(Record{"test", "r"}, make([]byte, 1<<20), 0))
	n.file().foldOverdue()
	eventually(t, "the store is shut", func() bool { return n.Err() != nil })
}

func TestAFailedWriteShutsTheStoreAndLosesNothing(t *testing.T) {
	for name, breakIt := range map[string]func(*journaled) error{
		"to the journal": func(j *journaled) error { return j.journal.file.Close() },
		"to bbolt":       func(j *journaled) error { j.bolt.db.MaxSize = 1; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t, "")
			n := site.open(ring(16), stopFolding)
			check(t, breakIt(n.file()))
			spent := 0
			for ; ; spent++ {
				if a, err := n.Spend(allowed(fmt.Sprint(spent), "1")); err != nil {
					is(t, err, ErrUnavailable)
					equal(t, a.Attempt, 0)
					break
				}
			}
			is(t, n.Admits("pay", "bot", policyDigest("p1")), ErrUnavailable)
			says(t, n.Close(), "keep it for the next start")

			n = site.open()
			for id := range spent {
				n.spend(allowed(fmt.Sprint(id), "1"), approval.OutcomeUnknown)
			}
			n.spend(allowed(fmt.Sprint(spent), "1"), approval.Go)
		})
	}
}

func TestAKeyThatBoltWouldRefuseStaysOutOfTheJournal(t *testing.T) {
	site := newSite(t, "")
	n := site.open()
	for _, key := range [][]byte{{}, make([]byte, bbolt.MaxKeySize+1)} {
		says(t, n.db.Update(func(tx kv.Tx) error { tx.Put(kv.Duplicates, key, []byte("x")); return nil }), "can't be stored")
	}
	n.abandon()
	site.open()
}

// Each commit writes one number to two tables, by turns through the journal and past it.
func TestASnapshotIsOneMomentWhileFoldsGoOn(t *testing.T) {
	t.Parallel()
	db, key := newSite(t, "").open(ring(8)).db, []byte("n")
	const commits = 600
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for last := ""; last != fmt.Sprintf("%04d", commits); {
				err := db.View(func(tx kv.Tx) error {
					var newest string
					tx.Scan(kv.Pending, nil, kv.Backward, func(k, _ []byte) bool { newest = string(k); return false })
					seen := string(tx.Get(kv.Duplicates, key))
					if seen != newest || seen < last {
						return fmt.Errorf("after %q, a snapshot has %q and %q", last, seen, newest)
					}
					last = seen
					return nil
				})
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for i := 1; i <= commits; i++ {
		check(t, db.Update(func(tx kv.Tx) error {
			number := fmt.Appendf(nil, "%04d", i)
			tx.Put(kv.Duplicates, key, number)
			tx.Put(kv.Pending, number, make([]byte, 1+i%5/4*3*blockSize))
			return nil
		}))
	}
	readers.Wait()
}

func TestTheRingWaitsForASlowFold(t *testing.T) {
	site := newSite(t, "")
	n := site.open(ring(16), stopFolding)
	slow, err := n.file().bolt.db.Begin(true) // no fold can begin
	check(t, err)
	var committed atomic.Int64
	var commits sync.WaitGroup
	commits.Go(func() {
		for i := range 17 {
			if n.Put(Record{"test", fmt.Sprint(i)}, []byte("x"), 0) == nil {
				committed.Add(1)
			}
		}
	})
	eventually(t, "the ring is full", func() bool { return committed.Load() >= 15 }) // Configure took a block
	time.Sleep(50 * time.Millisecond)
	full := committed.Load()
	check(t, slow.Rollback())
	commits.Wait()
	equal(t, full, 15)
	equal(t, committed.Load(), 17)
}
