package evidence

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
)

func TestTreeAgreesWithTlog(t *testing.T) {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	var tree Tree
	for n := range int64(300) {
		if want, _ := tlog.TreeHash(n, reader); tree.Root() != want || tree.Size() != n {
			t.Fatalf("size %d: root %v, want %v", n, tree.Root(), want)
		}
		before, root := tree.Clone(), tree.Root()
		line := fmt.Appendf(nil, "line %d", n)
		want, _ := tlog.StoredHashes(n, line, reader)
		if got := tree.Append(nil, line); !slices.Equal(got, want) {
			t.Fatalf("record %d: stored %v, want %v", n, got, want)
		}
		if before.Root() != root {
			t.Fatalf("record %d changed a clone", n)
		}
		stored = append(stored, want...)

		data, _ := tree.MarshalBinary()
		tree = Tree{}
		if err := tree.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTreeRefusesAFrontierThatDoesNotFit(t *testing.T) {
	for size, hashes := range map[int64]int{-1: 64, 0: 1, 3: 1, 1 << 62: 1} {
		if _, err := NewTree(size, make([]tlog.Hash, hashes)); err == nil {
			t.Errorf("size %d with %d hashes was accepted", size, hashes)
		}
	}
	for _, n := range []int{0, 7, 9, 40} {
		if err := new(Tree).UnmarshalBinary(make([]byte, n)); err == nil {
			t.Errorf("%d zero bytes were accepted", n)
		}
	}
}
