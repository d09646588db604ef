package evidence

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// exportFormat names the version of the export format that this package reads and writes.
const exportFormat = formatPrefix + "1"

const formatPrefix = "countersign-evidence/"

// Boundary is a place at which a recorder can watch a call.
type Boundary string

// The gate sees all three.
const (
	DecisionBoundary  Boundary = "decision"  // approvals and rejections
	ExecutionBoundary Boundary = "execution" // what is sent to the tool
	ResultBoundary    Boundary = "result"    // what comes back
)

// header is the first line of an export.
type header struct {
	Format   string         `json:"format"`
	Observes []Boundary     `json:"observes"`
	Origin   string         `json:"origin"`
	FirstSeq int64          `json:"first_seq"`
	Frontier []tlog.Hash    `json:"frontier"`           // of the tree before FirstSeq
	LogSize  int64          `json:"log_size,omitempty"` // of the whole log, when the export was made
	Receipt  *receiptHeader `json:"receipt,omitempty"`
}

// receiptHeader lists a receipt's events, so that none can be dropped unseen.
type receiptHeader struct {
	Ref  string  `json:"ref"`
	Seqs []int64 `json:"seqs"`
}

func gateHeader(origin string, logSize int64) header {
	return header{
		Format:   exportFormat,
		Observes: []Boundary{DecisionBoundary, ExecutionBoundary, ResultBoundary},
		Origin:   origin,
		Frontier: []tlog.Hash{},
		LogSize:  logSize,
	}
}

func (h *header) line() []byte {
	line, _ := json.Marshal(h) // it holds nothing that can fail
	return line
}

// errFormat means that the file is not for this reader, rather than damaged.
var errFormat = errors.New("unsupported format")

func parseHeader(line []byte) (header, error) {
	var h header
	err := json.Unmarshal(line, &h)
	switch {
	case h.Format == exportFormat:
		return h, err
	case strings.HasPrefix(h.Format, formatPrefix):
		return h, fmt.Errorf("%w %s: this version reads %s, so use a newer one", errFormat, quote(h.Format), exportFormat)
	}
	return h, fmt.Errorf("%w %s: expected %s", errFormat, quote(h.Format), exportFormat)
}
