package evidence

import (
	"reflect"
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
	fields := reflect.ValueOf(e).Elem()
	for i := 3; i < len(memberNames); i++ { // those after seq, at and type
		dst = appendMember(dst, memberNames[i], fields.Field(i))
	}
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

// appendMember writes a comma and a member, unless the field is empty, zero or false.
func appendMember(dst []byte, name string, field reflect.Value) []byte {
	if field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
		return dst
	}
	dst = append(append(append(dst, `,"`...), name...), `":`...)
	switch field.Kind() {
	case reflect.String:
		return appendQuoted(dst, field.String())
	case reflect.Bool:
		return append(dst, "true"...)
	case reflect.Slice:
		separator := byte('[')
		for i := range field.Len() {
			dst = appendQuoted(append(dst, separator), field.Index(i).String())
			separator = ','
		}
		return append(dst, ']')
	}
	return strconv.AppendInt(dst, field.Int(), 10)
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
