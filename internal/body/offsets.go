package body

import (
	"bytes"
	"unsafe"
)

// Locate returns a function that turns an offset in text, which is the string's
// [Value.Text], into one in the body. Give it offsets in rising order.
func (v Value) Locate(text string) func(offset int) int {
	raw, start := v.Raw, v.Start
	if !v.decoder.flat() {
		raw, start = raw[1:len(raw)-1], start+1
	}
	if len(raw) == len(text) { // every escape is longer than what it stands for
		return func(offset int) int { return start + offset }
	}
	inRaw, inText := 0, 0
	return func(offset int) int {
		for inText < offset {
			spelled, size := 1, 1
			switch rest := raw[inRaw:]; {
			case v.decoder.flat() && rest[0] == '%':
				spelled = len("%00")
			case v.decoder.flat(), rest[0] != '\\':
			case rest[1] != 'u':
				spelled = len(`\n`)
			default:
				escape := jsonEscape.Find(rest[:min(len(rest), len(`\ud800\udc00`))])
				spelled, size = len(escape), len(v.decoder.unescape(bytes.Join([][]byte{nil, escape, nil}, []byte{'"'}), true))
			}
			inRaw, inText = inRaw+spelled, inText+size
		}
		return start + inRaw
	}
}

// In returns where the text of a multipart form's field starts in the content that it was decoded from.
func (f FormField) In(content []byte) (start int, found bool) {
	offset := uintptr(unsafe.Pointer(unsafe.StringData(f.Value))) - uintptr(unsafe.Pointer(unsafe.SliceData(content)))
	return int(offset), f.Value != "" && offset < uintptr(len(content))
}
