package errstyle

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
)

// The bands of git's side-band protocol, and the most that one packet holds under its smaller limit.
const (
	reportBand  = 1
	messageBand = 2
	maxBandData = 995
)

const flushPacket = "0000"

// git answers as gitprotocol-http(5) and gitprotocol-pack(5) have it.
//
// git prints the text of a failed GET, but never that of a failed POST, and after
// a failed push it says "Everything up-to-date". So a POST gets 200, with the
// failure in git's own protocol. A 401 stays, or git would not send its credential.
func git(f *refusal) api.Response {
	if f.request.Method == http.MethodPost && f.Status != http.StatusUnauthorized {
		switch f.request.Header.Get("Content-Type") {
		case "application/x-git-upload-pack-request":
			return respond(http.StatusOK, "application/x-git-upload-pack-result", appendPacket(nil, "ERR "+f.message))
		case "application/x-git-receive-pack-request":
			if p := readPush(f.body); p.wantsReport {
				return respond(http.StatusOK, "application/x-git-receive-pack-result", p.refuse(f))
			}
		}
	}
	return respond(f.Status, "text/plain; charset=utf-8", []byte(f.message+"\n"))
}

// push is what an answer needs to know of a request to git-receive-pack.
type push struct {
	refs        []string
	wantsReport bool // if not, the client would take any 200 for success
	sideBand    bool
}

// maxRefs and maxRefName bound a report. Git counts a ref that it leaves out as failed.
const (
	maxRefs    = 1000
	maxRefName = 1000
)

// readPush reads the commands at the start of a push. If there are none to be
// read, it assumes the capabilities that git asks for.
func readPush(data []byte) push {
	p := push{wantsReport: true, sideBand: true}
	for first := true; len(p.refs) < maxRefs; first = false {
		line, rest, ok := body.CutPacket(data)
		if !ok {
			break
		}
		if first {
			p = push{}
		}
		data = rest
		command, list, hasList := strings.Cut(strings.TrimSuffix(string(line), "\n"), "\x00")
		if hasList {
			capabilities := strings.Fields(list)
			p.wantsReport = slices.Contains(capabilities, "report-status") || slices.Contains(capabilities, "report-status-v2")
			p.sideBand = slices.Contains(capabilities, "side-band-64k") || slices.Contains(capabilities, "side-band")
		}
		// Lines such as "shallow ID", and those of a push certificate, are not commands.
		words := strings.SplitN(command, " ", 3)
		if len(words) == 3 && len(words[0]) == len(words[1]) && isRefName(words[2]) {
			p.refs = append(p.refs, words[2])
		}
	}
	return p
}

func isRefName(s string) bool {
	return strings.HasPrefix(s, "refs/") && len(s) <= maxRefName && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

// refuse returns the message, and a report in which no ref was updated.
func (p push) refuse(f *refusal) []byte {
	why := "Countersign: " + f.Code
	if !p.sideBand {
		why = strings.ReplaceAll(f.message, "\n", " ")
	}
	var report []byte
	// Git calls a ref that is reported "rejected", which is untrue of a push that may have run.
	if len(p.refs) == 0 || !p.sideBand || slices.Contains([]string{"outcome_unknown", "in_progress", "already_executed"}, f.Code) {
		report = appendPacket(report, "unpack "+why+"\n")
	} else {
		report = appendPacket(report, "unpack ok\n")
		for _, ref := range p.refs {
			report = appendPacket(report, "ng "+ref+" "+why+"\n")
		}
	}
	report = append(report, flushPacket...)
	if !p.sideBand {
		return report
	}
	out := appendBand(nil, messageBand, []byte(f.message+"\n"))
	out = appendBand(out, reportBand, report)
	return append(out, flushPacket...)
}

// appendPacket appends a pkt-line. [maxPart] keeps every line well below the limit of 65520 bytes.
func appendPacket(b []byte, line string) []byte { return fmt.Appendf(b, "%04x%s", len(line)+4, line) }

func appendBand(b []byte, band byte, data []byte) []byte {
	for part := range slices.Chunk(data, maxBandData) {
		b = appendPacket(b, string(band)+string(part))
	}
	return b
}
