package gate_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func named(id string) testkit.Request {
	return testkit.Request{Path: "/" + id, CallID: id, Body: refund}
}

func TestCallsSurvive(t *testing.T) {
	for name, interrupt := range map[string]func(*testing.T, rig){
		"a restart": func(t *testing.T, g rig) { g.Restart(t) },
		"a crash":   func(t *testing.T, g rig) { g.Kill(); g.Start(t) },
		"a reload":  func(t *testing.T, g rig) { g.Reload(t, setup{gate: readOnlyOrders}.config(g.tool)) },
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{})
			g.Approved(t, named("done"))
			g.Send(t, named("done")).Want(t, 200, "executed")
			g.Approved(t, named("approved"))
			g.Reject(t, "dana", g.Send(t, named("rejected")).Ref, "No")
			pending := g.Send(t, named("pending")).Want(t, 428, "pending").Ref
			key := g.Key(t)

			interrupt(t, g)
			g.Send(t, named("done")).Want(t, 409, "already_executed")
			g.Send(t, named("rejected")).Want(t, 403, "rejected")
			g.tool.Want(t, "", refund)
			g.Send(t, named("approved")).Want(t, 200, "executed")
			wantEqual(t, "the pending body", string(g.Call(t, "dana", pending).Body), refund)
			g.Approve(t, "dana", pending)
			g.Send(t, named("pending")).Want(t, 200, "executed")
			g.tool.Want(t, "", refund, refund, refund)
			wantEqual(t, "the key", g.Key(t), key)
			wantEqual(t, "at_most_once", g.Check(t)["at_most_once"], "PASS")
		})
	}
}

func TestACrashLeavesARunningCallUnknown(t *testing.T) {
	g := start(t, setup{tool: stall(nil)})
	call := newCall(t)
	ref := g.Approved(t, call)
	reply := g.Go(t, call)
	g.awaitTool(t, call.Path)
	g.Kill()
	<-reply

	g.Start(t)
	g.Send(t, call).Want(t, 409, "outcome_unknown")
	g.tool.Want(t, "", refund)
	g.wantStory(t, ref, "proposed approved started finished:unknown refused:outcome_unknown")
	g.Check(t)
}

func TestAStopWakesHeldRequestsAndFinishesRunningOnes(t *testing.T) {
	release := make(chan struct{})
	g := start(t, setup{tool: stall(release)})
	_, waiting := g.hold(t, named("held"))
	ref := g.Approved(t, named("running"))
	running := g.Go(t, named("running"))
	g.awaitTool(t, "/running")

	g.Signal(os.Interrupt)
	(<-waiting).Want(t, 428, "pending")
	close(release)
	(<-running).Want(t, 200, "executed")
	wantEqual(t, "the exit status", g.Wait(t), 0)

	g.Start(t)
	wantEqual(t, "the state", g.Call(t, "dana", ref).State, "responded")
}

func TestRequestsOutliveAReload(t *testing.T) {
	release := make(chan struct{})
	g := start(t, setup{tool: stall(release)})
	heldRef, waiting := g.hold(t, named("held"))
	g.Approved(t, named("running"))
	running := g.Go(t, named("running"))
	g.awaitTool(t, "/running")

	g.Reload(t, setup{gate: readOnlyOrders}.config(g.tool))
	g.Send(t, named("running")).Want(t, 409, "in_progress")
	close(release)
	(<-running).Want(t, 200, "executed")
	g.Approve(t, "dana", heldRef)
	(<-waiting).Want(t, 200, "executed")
	g.tool.Want(t, "", refund, refund)
	wantEqual(t, "result_correlated", g.Check(t)["result_correlated"], "PASS")
}

func TestBesideARunningServer(t *testing.T) {
	g := start(t, setup{})
	call := newCall(t)
	g.Approved(t, call)

	g.Run(t, "", "validate").Want(t, 0, "Valid configuration")
	g.Run(t, "", "export", "--data-dir", g.DataDir).Want(t, 1, "in use")
	second := testkit.New(t, testkit.Config{Site: setup{}.block("payments", g.tool.Addr)})
	if err := os.Symlink(g.DataDir, second.DataDir); err != nil {
		t.Fatal(err)
	}
	second.Run(t, "", "run").Want(t, 1, "in use")
	g.TryReload(t, setup{gate: "unlisted maybe"}.config(g.tool)).Want(t, 1, "Caddyfile:")

	g.Send(t, call).Want(t, 200, "executed")
}

func TestAStoppedGateExportsTheSameEvidence(t *testing.T) {
	g := start(t, setup{})
	g.Approved(t, newCall(t))
	g.Send(t, newCall(t)).Want(t, 200, "executed")
	live := g.Run(t, "audit", "export").Want(t, 0, `"finished"`).Stdout
	g.Stop(t)
	wantEqual(t, "the export", g.Run(t, "", "export", "--data-dir", g.DataDir).Want(t, 0).Stdout, live)
}

func TestSecretsAreNeverWrittenInTheClear(t *testing.T) {
	g := start(t, setup{gate: readOnlyOrders, tool: func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("secret-result"))
	}})
	for _, id := range []string{"ran", "waits"} {
		g.Approved(t, testkit.Request{Path: "/pay?q=secret-query", CallID: id, Body: `"secret-body"`})
	}
	ran := g.Send(t, testkit.Request{Path: "/pay?q=secret-query", CallID: "ran", Body: `"secret-body"`}).Want(t, 200, "executed")
	g.Send(t, testkit.Request{Method: "GET", Path: "/orders/1?q=secret-query"}).Want(t, 200, "forwarded")
	if body := g.Call(t, "dana", ran.Ref).Body; body != nil {
		t.Errorf("the arguments outlast their call: %s", body)
	}

	places := map[string]string{"the export": g.Export(t)}
	g.Stop(t)
	places["the log"] = g.Output()
	files, err := os.ReadDir(g.DataDir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		places[file.Name()] = string(readFile(t, filepath.Join(g.DataDir, file.Name())))
		public := file.Name() == "log.pub" || file.Name() == "checkpoint"
		if info, _ := file.Info(); !public && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", file.Name(), info.Mode())
		}
	}
	wantContains(t, "the store", places["countersign.db"], "waits")
	for place, text := range places {
		for _, secret := range []string{"secret-", testkit.Token("bot"), testkit.Token("dana")} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds %s", place, secret)
			}
		}
	}
}

func TestArgumentsAreKeptIfAsked(t *testing.T) {
	g := start(t, setup{gate: "keep_arguments 1h"})
	ref := g.Approved(t, newCall(t))
	g.Send(t, newCall(t)).Want(t, 200, "executed")
	wantEqual(t, "the body", string(g.Call(t, "dana", ref).Body), refund)
}

func TestAStoreThatCannotBeUsedSaysWhy(t *testing.T) {
	g := start(t, setup{})
	g.Approved(t, newCall(t))
	g.Stop(t)
	db := filepath.Join(g.DataDir, "countersign.db")
	sound := readFile(t, db)
	const metaPages = 2 * 4096

	newer := func(t *testing.T) []byte {
		store, err := bbolt.Open(db, 0o600, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		// A row ends with a checksum of its key and value.
		format := binary.BigEndian.AppendUint32([]byte("99"), crc32.Checksum([]byte("format99"), crc32.MakeTable(crc32.Castagnoli)))
		if err := store.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), format) }); err != nil {
			t.Fatal(err)
		}
		return readFile(t, db)
	}
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"empty":       {nil, "damaged"},
		"not a store": {bytes.Repeat([]byte("text\n"), 10_000), "damaged"},
		"tiny":        {sound[:100], "damaged"},
		"truncated":   {sound[:metaPages+100], "damaged"},
		"overwritten": {append(sound[:metaPages:metaPages], bytes.Repeat([]byte{0xAA}, len(sound)-metaPages)...), "damaged"},
		"newer":       {newer(t), "newer version"},
	} {
		t.Run(name, func(t *testing.T) {
			g.WriteFile(t, "data/countersign.db", string(c.content))
			for _, args := range [][]string{{"run"}, {"export", "--data-dir", g.DataDir}} {
				if r := g.Run(t, "", args...).Want(t, 1, c.want); strings.Contains(r.Stderr, "goroutine ") {
					t.Errorf("%s panicked: %s", args[0], r.Stderr)
				}
			}
			if !bytes.Equal(readFile(t, db), c.content) && name != "newer" {
				t.Error("the file was written to")
			}
		})
	}

	g.WriteFile(t, "data/countersign.db", string(sound))
	g.Start(t)
	g.Send(t, newCall(t)).Want(t, 200, "executed")
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}
