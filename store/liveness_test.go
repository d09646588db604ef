package store

import (
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store/internal/kv"
)

// The nodes never beat, so only an answer to the ping can end the wait.
func TestALiveNodesCallDoesNotHoldUpItsDuplicate(t *testing.T) {
	t.Parallel()
	site := postgresSite(t)
	nodes := []node{site.open(quiet), site.open(quiet), site.open(quiet)}
	var refs []string
	for i := range 6 {
		refs = append(refs, nodes[i%3].spend(allowed("", "1"), approval.Go).Call.Ref)
	}
	for i, ref := range refs {
		equal(t, nodes[0].rows(kv.Duplicates), 1)
		nodes[i%3].Finish(ref, 1, responded, Reply{})
		nodes[i%3].commitLazy()
	}
	equal(t, nodes[0].rows(kv.Duplicates), 0)
}

func TestTheDuplicateOfASilentNodesCallNeedsAPerson(t *testing.T) {
	for name, silence := range map[string]func(node){
		"killed":  node.abandon,
		"stopped": func(n node) { check(n.tb, n.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := postgresSite(t)
			dead, n := site.open(quiet), site.open(beating(200*time.Millisecond))
			dead.run(allowed("", "1"))
			lost := dead.spend(allowed("", "1"), approval.Go).Call.Ref
			dead.run(allowed("", "1"))
			dead.run(allowed("", "finished"))
			silence(dead)

			retry := n.spend(allowed("", "1"), approval.Wait).Call
			twin, err := n.Twin(retry)
			check(t, err)
			equal(t, twin.Ref, lost)
			equal(t, n.spend(allowed("", "1"), approval.Wait).Call.Ref, retry.Ref)
			n.run(allowed("", "finished"))
			n.run(allowed("own ID", "1"))
		})
	}
}

func TestARestoreLeavesNoCallCountedAsRunning(t *testing.T) {
	t.Parallel()
	site := postgresSite(t)
	n := site.open()
	n.spend(allowed("", "1"), approval.Go)
	n.abandon()
	check(t, second(site.restore(nil)))
	n = site.openUnfrozen()
	site.pass(duplicateWindow)
	n.run(allowed("", "1"))
}
