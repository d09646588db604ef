package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/countersign-proxy/countersign/store/internal/kv"
	"github.com/countersign-proxy/countersign/store/internal/kv/wal"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want one that says %q", err, words)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func recoverIn(t *testing.T, dir string) (*Logged, error) {
	db, err := Open(filepath.Join(dir, "db"), false)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return Recover(db, filepath.Join(dir, "log"))
}

func start(t *testing.T, dir string, opts LogOptions) *Logged {
	l, err := recoverIn(t, dir)
	check(t, err)
	check(t, l.StartLog(opts))
	t.Cleanup(func() { l.Close() })
	return l
}

// small applies only when a quarter of it is used.
var small = LogOptions{Blocks: 16, Delay: time.Hour}

func crash(l *Logged) {
	l.Fail(errors.New("crashed"))
	l.Close()
}

func put(b kv.Backend, key string, size int) error {
	return b.Update(func(tx kv.Tx) error {
		tx.Put(kv.Records, []byte(key), make([]byte, size))
		return nil
	})
}

func has(t *testing.T, b kv.Backend, key string) (found bool) {
	check(t, b.View(func(tx kv.Tx) error {
		found = tx.Get(kv.Records, []byte(key)) != nil
		return nil
	}))
	return found
}

func TestAnIdleLogIsApplied(t *testing.T) {
	l := start(t, t.TempDir(), LogOptions{Blocks: 16, Delay: time.Millisecond})
	for _, key := range []string{"a", "b"} {
		check(t, put(l, key, 1))
		eventually(t, "bbolt has the row", func() bool { return has(t, l.db, key) })
	}
}

func TestAFailedWriteFailsEveryLaterOneAndLosesNothing(t *testing.T) {
	for name, breakIt := range map[string]func(*Logged){
		"to the log": func(l *Logged) { l.log.Close() },
		"to bbolt":   func(l *Logged) { l.db.db.MaxSize = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := start(t, dir, small)
			breakIt(l)
			committed := 0
			for put(l, fmt.Sprint(committed), 2000) == nil {
				committed++
			}
			l.db.db.MaxSize = 0
			if put(l, "later", 1) == nil {
				t.Error("a later write succeeded")
			}
			says(t, l.Close(), "keep it for the next start")

			l = start(t, dir, small)
			for i := range committed + 1 {
				if has(t, l, fmt.Sprint(i)) != (i < committed) {
					t.Errorf("row %d is wrong after %d commits", i, committed)
				}
			}
		})
	}
}

func TestAKeyThatBoltWouldRefuseStaysOutOfTheLog(t *testing.T) {
	dir := t.TempDir()
	l := start(t, dir, LogOptions{Blocks: 256, Delay: time.Hour})
	for _, key := range []string{"", strings.Repeat("k", bbolt.MaxKeySize+1)} {
		says(t, put(l, key, 1), "can't be stored")
	}
	crash(l)
	start(t, dir, small)
}

func TestWhereToReplayFromIsChecked(t *testing.T) {
	recoverAfter := func(change func(*DB) error) error {
		dir := t.TempDir()
		l := start(t, dir, small)
		check(t, change(l.db))
		crash(l)
		_, err := recoverIn(t, dir)
		return err
	}
	err := recoverAfter(func(d *DB) error { return d.apply(new(memtable).writes, &replayFrom{format: logFormat + 1}) })
	says(t, err, "its journal has format 2")
	if !errors.Is(err, kv.ErrNewer) {
		t.Errorf("got %v", err)
	}
	err = recoverAfter(func(d *DB) error {
		return d.db.Update(func(t *bbolt.Tx) error {
			value := bytes.Clone(t.Bucket(replayKey).Get(replayKey))
			value[2] ^= 1
			return t.Bucket(replayKey).Put(replayKey, value)
		})
	})
	says(t, err, "where its journal begins")
	if !errors.Is(err, kv.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// Each commit writes one number to two tables, by turns through the log and past it.
func TestASnapshotIsOneMomentWhileTheLogIsApplied(t *testing.T) {
	db, key := start(t, t.TempDir(), LogOptions{Blocks: 8, Delay: time.Second}), []byte("n")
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
			tx.Put(kv.Pending, number, make([]byte, 1+i%5/4*3*wal.BlockSize))
			return nil
		}))
	}
	readers.Wait()
}

func TestTheRingWaitsForASlowApply(t *testing.T) {
	l := start(t, t.TempDir(), small)
	slow, err := l.db.db.Begin(true) // no apply can begin
	check(t, err)
	var committed atomic.Int64
	var commits sync.WaitGroup
	commits.Go(func() {
		for i := range 18 {
			if put(l, fmt.Sprint(i), 1) == nil {
				committed.Add(1)
			}
		}
	})
	eventually(t, "the ring is full", func() bool { return committed.Load() >= 16 })
	time.Sleep(50 * time.Millisecond)
	full := committed.Load()
	check(t, slow.Rollback())
	commits.Wait()
	if full != 16 || committed.Load() != 18 {
		t.Errorf("%d commits filled a ring of 16, and %d were made in all", full, committed.Load())
	}
}

func TestAFailedApplyIsReportedWithNoFurtherUpdate(t *testing.T) {
	var failed atomic.Bool
	l := start(t, t.TempDir(), LogOptions{Blocks: 2048, Delay: time.Millisecond, Failed: func() { failed.Store(true) }})
	l.db.db.MaxSize = 1
	check(t, put(l, "a", 1<<20))
	eventually(t, "it is reported", failed.Load)
	if l.Update(func(kv.Tx) error { return nil }) == nil {
		t.Error("an update succeeded afterwards")
	}
}
