package evidence

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

var (
	benchCalls = flag.Int64("calls", 1_000_000, "in the benchmark's export")
	keepLog    = flag.String("keep", "", "write the benchmark's export to this `file`, and leave it there")
)

// BenchmarkCheck checks a million calls, each proposed, shown, approved, started
// and finished, with its own call ID and arguments: a file of about 1.5 GB.
func BenchmarkCheck(b *testing.B) {
	calls, path := *benchCalls, *keepLog
	if path == "" {
		path = filepath.Join(b.TempDir(), "million.jsonl")
	}
	f := must(os.Create(path))
	defer f.Close()
	w := NewWriter(f, testOrigin, Tree{}, 0)
	var line []byte
	var seq int64
	events, now := goodCall(""), time.Now()
	for i := range calls {
		ref := fmt.Sprintf("%016x", i)
		digest, binding := sum(ref), sum("binding"+ref)
		for _, e := range events {
			e.Seq, e.At, e.Ref = seq, now, ref
			if e.Type == Proposed {
				e.CallID = "toolu_" + digest[:24]
			}
			if e.Type != Finished {
				e.SHA256, e.Binding = digest, binding
			}
			line = e.AppendJSON(line[:0])
			must(0, w.WriteLine(line))
			seq++
		}
	}
	must(0, w.Finish(firstKey))
	b.SetBytes(must(f.Stat()).Size())

	defer debug.SetGCPercent(debug.SetGCPercent(20)) // as the check command does
	for b.Loop() {
		must(f.Seek(0, 0))
		r := must(Check(f, trusting(firstKey)))
		if r.Outcome != Pass || r.Range.Calls != calls || r.Checks[atMostOnce].Passed != calls {
			b.Fatal(joined(r))
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(seq)*float64(b.N)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB") // all that the runtime ever took from the system
}
