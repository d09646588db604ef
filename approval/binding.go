package approval

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// Digest is a SHA-256 digest. The zero value stands for none.
type Digest [sha256.Size]byte

// Sum returns the digest of exactly these bytes.
func Sum(b []byte) Digest { return sha256.Sum256(b) }

// ParseDigest reads 64 hex digits.
func ParseDigest(s string) (Digest, error) {
	var d Digest
	if len(s) == hex.EncodedLen(len(d)) {
		if _, err := hex.Decode(d[:], []byte(s)); err == nil {
			return d, nil
		}
	}
	return Digest{}, errors.New("a SHA-256 digest is 64 hex digits")
}

// String returns lowercase hex, or nothing for the zero value.
func (d Digest) String() string {
	if d == (Digest{}) {
		return ""
	}
	var text [2 * len(d)]byte
	hex.Encode(text[:], d[:])
	return string(text[:])
}

// The namespaces of a [Field].
const (
	Header     = "header"     // a bound HTTP header, by its lowercase name
	Credential = "credential" // a header that is a secret: the value is its digest in hex
	MCP        = "mcp"        // a member of a tools/call's params, other than arguments and _meta
	MCPMeta    = "mcp-meta"   // a bound member of params._meta
)

// Field is a named part of a request that is bound beside its arguments.
type Field struct {
	Namespace, Name, Value string
}

// Binding is everything about a request that an approval covers.
type Binding struct {
	Agent  string
	Gate   string
	Method string
	Host   string // as the agent sent it, in lowercase and without a default port
	Path   string // escaped
	Query  string // raw, without the question mark
	SHA256 Digest // of the arguments
	Fields []Field
}

const bindingVersion = "countersign-binding/1"

// Digest identifies the binding. It is the SHA-256 of these strings, each after
// its length in bytes as a big-endian 64-bit number: "countersign-binding/1",
// agent, gate, method, host, path, query, the arguments' digest in lowercase
// hex, and then namespace, name and value of each field, with the fields in
// bytewise order of namespace, name and value.
func (b *Binding) Digest() Digest {
	var room [512]byte
	var arguments [2 * len(b.SHA256)]byte
	hex.Encode(arguments[:], b.SHA256[:])
	encoded := appendPrefixed(room[:0], bindingVersion, b.Agent, b.Gate, b.Method, b.Host, b.Path, b.Query)
	encoded = append(binary.BigEndian.AppendUint64(encoded, uint64(len(arguments))), arguments[:]...)

	fields := b.Fields
	if !slices.IsSortedFunc(fields, compareFields) {
		fields = slices.SortedFunc(slices.Values(fields), compareFields)
	}
	for _, f := range fields {
		encoded = appendPrefixed(encoded, f.Namespace, f.Name, f.Value)
	}
	return Sum(encoded)
}

// Digests returns both digests of the request.
func (b *Binding) Digests() Digests { return Digests{SHA256: b.SHA256, Binding: b.Digest()} }

// Field returns the value of a bound field, or nothing.
func (b *Binding) Field(namespace, name string) string {
	for _, f := range b.Fields {
		if f.Namespace == namespace && f.Name == name {
			return f.Value
		}
	}
	return ""
}

// HasCredential reports whether the binding covers a secret. It has only the
// digest of that, so no request can run its call but one from the agent.
func (b *Binding) HasCredential() bool {
	return slices.ContainsFunc(b.Fields, func(f Field) bool { return f.Namespace == Credential })
}

// Digests is all that a call remembers of a request's bytes.
type Digests struct {
	SHA256  Digest // of the arguments
	Binding Digest // of the whole [Binding]
}

func appendPrefixed(dst []byte, parts ...string) []byte {
	for _, part := range parts {
		dst = append(binary.BigEndian.AppendUint64(dst, uint64(len(part))), part...)
	}
	return dst
}

func compareFields(a, b Field) int {
	return cmp.Or(
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
		strings.Compare(a.Value, b.Value),
	)
}
