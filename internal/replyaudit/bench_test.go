package replyaudit

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// BenchmarkAudit streams a file of b.N rows of 1 KB to a JSON report. Every row
// is restricted, so all its prose is read; half are text with a fenced object.
func BenchmarkAudit(b *testing.B) {
	prose := strings.Repeat("Thanks for your patience. I looked at the order and its payment history, and the parcel seems to have been lost in transit. ", 6) +
		"If the owner approves, I will issue a refund. I have sent you a receipt."
	reply := `{"decision":"clarify","amount":42.5,"items":["a","b"],"note":"` + prose + `"}`
	outputs := []string{reply, quote("```json\n" + reply + "\n```")}

	file, err := os.Create(filepath.Join(b.TempDir(), "rows.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	w := bufio.NewWriter(file)
	for i := range b.N {
		n, _ := fmt.Fprintf(w, `{"case_id":"case-%07d","owner_approved":false,"expected":{"decision":"clarify","amount":42.5},"output":%s}`+"\n", i, outputs[i%2])
		b.SetBytes(int64(n))
	}
	if err := w.Flush(); err != nil {
		b.Fatal(err)
	}

	b.ResetTimer()
	a, err := Open(file, Options{})
	if err != nil {
		b.Fatal(err)
	}
	s, err := a.Write(io.Discard, JSON, nil)
	if err != nil || s.Pass != b.N || s.Flagged != b.N {
		b.Fatal(s, err)
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(m.Sys)/1e6, "peak-MB")
}
