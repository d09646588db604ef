package evidence

import (
	"strconv"
	"time"
	"unicode/utf8"
)

// MaxLine is the length in bytes of the longest line that a reader accepts.
// A log that holds a longer one can't be exported, so whoever appends must bound
// the text in its events.
const MaxLine = 1 << 20

// AppendJSON appends the event's line, without a line end, to dst. These bytes
// are the leaf that the tree hashes. It allocates only to grow dst.
func (e *Event) AppendJSON(dst []byte) []byte {
	dst = append(dst, `{"seq":`...)
	dst = strconv.AppendInt(dst, e.Seq, 10)
	dst = append(dst, `,"at":"`...)
	dst = appendTime(dst, e.At)
	dst = append(dst, `","type":`...)
	dst = appendQuoted(dst, string(e.Type))
	dst = appendString(dst, `,"ref":`, e.Ref)

	dst = appendString(dst, `,"agent":`, e.Agent)
	dst = appendString(dst, `,"call_id":`, e.CallID)
	dst = appendString(dst, `,"gate":`, e.Gate)
	dst = appendString(dst, `,"tool":`, e.Tool)

	dst = appendString(dst, `,"sha256":`, e.SHA256)
	dst = appendString(dst, `,"binding":`, e.Binding)
	dst = appendString(dst, `,"body_sha256":`, e.BodySHA256)
	dst = appendInt(dst, `,"revision":`, e.Revision)

	dst = appendString(dst, `,"effect":`, string(e.Effect))
	dst = appendInt(dst, `,"approvals_needed":`, e.ApprovalsNeeded)
	dst = appendString(dst, `,"rule":`, e.Rule)
	dst = appendTrue(dst, `,"read_only":`, e.ReadOnly)
	dst = appendString(dst, `,"continues":`, e.Continues)
	dst = appendStrings(dst, `,"voided":`, e.Voided)

	dst = appendString(dst, `,"approver":`, e.Approver)
	dst = appendString(dst, `,"identity_source":`, e.IdentitySource)
	dst = appendString(dst, `,"delegate":`, e.Delegate)
	dst = appendTrue(dst, `,"asserted":`, e.Asserted)
	dst = appendString(dst, `,"disposition":`, string(e.Disposition))
	dst = appendString(dst, `,"by":`, e.By)
	dst = appendString(dst, `,"reason":`, e.Reason)

	dst = appendString(dst, `,"code":`, e.Code)
	dst = appendInt(dst, `,"count":`, e.Count)
	dst = appendTrue(dst, `,"shadow":`, e.Shadow)

	dst = appendInt(dst, `,"attempt":`, e.Attempt)
	dst = appendString(dst, `,"outcome":`, string(e.Outcome))
	dst = appendInt(dst, `,"status":`, e.Status)
	dst = appendString(dst, `,"result_sha256":`, e.ResultSHA256)
	dst = appendTrue(dst, `,"is_error":`, e.IsError)
	dst = appendTrue(dst, `,"accepted":`, e.Accepted)
	dst = appendString(dst, `,"trace_id":`, e.TraceID)

	dst = appendString(dst, `,"policy_sha256":`, e.PolicySHA256)
	dst = appendString(dst, `,"mode":`, e.Mode)
	dst = appendTrue(dst, `,"arguments_kept":`, e.ArgumentsKept)

	dst = appendString(dst, `,"handover":`, e.Handover)
	dst = appendString(dst, `,"checkpoint":`, e.Checkpoint)
	return append(dst, '}')
}

// appendTime writes t in UTC with six fractional digits. It formats the
// fraction itself because only the plain RFC 3339 layout has a fast path.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(dst, time.RFC3339)
	dst[len(dst)-1] = '.'
	micros := t.Nanosecond() / 1000
	for unit := 100000; unit > 0; unit /= 10 {
		dst = append(dst, byte('0'+micros/unit%10))
	}
	return append(dst, 'Z')
}

func appendString(dst []byte, member, s string) []byte {
	if s == "" {
		return dst
	}
	return appendQuoted(append(dst, member...), s)
}

func appendStrings(dst []byte, member string, list []string) []byte {
	if len(list) == 0 {
		return dst
	}
	dst = append(dst, member...)
	separator := byte('[')
	for _, s := range list {
		dst = appendQuoted(append(dst, separator), s)
		separator = ','
	}
	return append(dst, ']')
}

func appendInt(dst []byte, member string, n int) []byte {
	if n == 0 {
		return dst
	}
	return strconv.AppendInt(append(dst, member...), int64(n), 10)
}

func appendTrue(dst []byte, member string, b bool) []byte {
	if !b {
		return dst
	}
	return append(append(dst, member...), "true"...)
}

// appendQuoted writes s as a JSON string of printable ASCII. With nothing else
// in it, a line keeps its bytes through any change of text encoding or Unicode
// normal form, and can't send a terminal a control sequence.
func appendQuoted(dst []byte, s string) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		c := s[i]
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		dst = append(dst, s[start:i]...)
		r, size := utf8.DecodeRuneInString(s[i:]) // an invalid byte reads as U+FFFD
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', c)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r > 0xffff:
			r -= 0x10000
			dst = appendEscape(appendEscape(dst, 0xd800+r>>10), 0xdc00+r&0x3ff)
		default:
			dst = appendEscape(dst, r)
		}
		i += size
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
