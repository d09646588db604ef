package body

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"slices"
	"strconv"
	"strings"
)

// Likeness returns a digest that is the same for bodies which decode alike: JSON
// whatever its key order, spacing, escapes and number spellings; a form whatever
// its escapes and the order of its names; multipart whatever its boundary too; a push
// whatever its pack.
// The order of an array, and of the values of one name, counts.
//
// It serves only to find a call, and is never what is approved or sent. If the
// body is in none of these formats or has no single reading, ok is false.
func Likeness(data []byte, contentType string) (sum [sha256.Size]byte, ok bool) {
	if media, params, err := mime.ParseMediaType(contentType); err == nil && media == "multipart/form-data" {
		return multipartLikeness(data, params["boundary"])
	}
	if contentType == PushType {
		return pushLikeness(data)
	}
	b := New(data, contentType)
	if _, err := b.Root(); err != nil {
		return sum, false
	}
	open := []*collection{{kind: Object}} // a form's walk does not open its root
	b.walk(func(n Node) bool {
		switch {
		case n.Opens:
			open = append(open, &collection{kind: n.Kind})
		case n.Closes:
			closed := open[len(open)-1]
			open = open[:len(open)-1]
			open[len(open)-1].add(n.Key.text(true), closed.sum(false))
		default:
			open[len(open)-1].add(n.Key.text(true), scalarSum(n.Value))
		}
		return true
	})
	return open[0].sum(b.Format == Form), true
}

// A collection gathers the digests of an array's or an object's members.
type collection struct {
	kind    Kind
	members []likeMember
	chain   [sha256.Size]byte // an array's elements so far, which need not be kept
}

type likeMember struct {
	key string
	sum [sha256.Size]byte
}

func (c *collection) add(key string, sum [sha256.Size]byte) {
	if c.kind == Array {
		c.chain = sumOf(view(c.chain[:]), view(sum[:]))
	} else {
		c.members = append(c.members, likeMember{key, sum})
	}
}

// sum ignores the order of different keys. In a form, names such as a[][b] make
// lists whose items depend on that order, so there it counts.
func (c *collection) sum(form bool) [sha256.Size]byte {
	if !form || !slices.ContainsFunc(c.members, func(m likeMember) bool { return strings.Contains(m.key, "[][") }) {
		slices.SortStableFunc(c.members, func(a, b likeMember) int { return strings.Compare(a.key, b.key) })
	}
	sum := sumOf(string(c.kind), view(c.chain[:]))
	for _, m := range c.members {
		sum = sumOf(view(sum[:]), m.key, view(m.sum[:]))
	}
	return sum
}

func scalarSum(v Value) [sha256.Size]byte {
	if v.Kind == Number {
		return sumOf(string(v.Kind), plainNumber(view(v.Raw)))
	}
	return sumOf(string(v.Kind), v.text(true))
}

func sumOf(parts ...string) [sha256.Size]byte {
	var room [160]byte
	encoded := room[:0]
	for _, part := range parts {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(part))), part...)
	}
	return sha256.Sum256(encoded)
}

// plainNumber spells a JSON number as digits and an exponent, with no rounding.
func plainNumber(text string) string {
	mantissa, power, scaled := strings.Cut(strings.ToLower(text), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if scaled && err != nil {
		return text
	}
	unsigned, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	if negative {
		significant = "-" + significant
	}
	return significant + "e" + strconv.FormatInt(exponent, 10)
}

// maxLikeParts bounds the work for a multipart body. One with more has no likeness.
const maxLikeParts = 1000

// multipartLikeness takes more than [DecodeForm] does. An upload that no rule may read
// still needs its twin found, and what is read here never runs.
func multipartLikeness(data []byte, boundary string) (sum [sha256.Size]byte, ok bool) {
	parts, reader := collection{kind: "multipart"}, multipart.NewReader(bytes.NewReader(data), boundary)
	for len(parts.members) <= maxLikeParts {
		part, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that ends too soon
			return parts.sum(true), true
		} else if err != nil {
			return sum, false
		}
		content := sha256.New()
		_, err = io.Copy(content, part)
		if err != nil {
			return sum, false
		}
		fields := []string{string(content.Sum(nil))}
		for _, name := range slices.Sorted(maps.Keys(part.Header)) {
			fields = append(fields, name, strings.Join(part.Header[name], "\n"))
		}
		parts.add(part.FormName(), sumOf(fields...))
	}
	return sum, false
}
