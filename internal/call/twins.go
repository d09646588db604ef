package call

import (
	"mime"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

// likeness returns the digest by which the near twins of a request find its
// call: see [approval.Request]. Content is its decoded arguments. The digest is
// zero if the gate looks for no twins, or if other bytes could not mean the same.
func (g *Gate) likeness(b approval.Binding, content []byte) approval.Digest {
	if g.Options.Resume == "" || g.Options.Mode == Shadow {
		return approval.Digest{}
	}
	contentType := contentTypeOf(&b)
	if g.IsMCP() {
		contentType = "application/json"
		if len(content) == 0 || string(content) == "null" {
			content = []byte("{}")
		}
	}
	sum, ok := body.Likeness(content, contentType)
	if !ok {
		return approval.Digest{}
	}
	// No binding has a field in this namespace, so no likeness is ever a binding.
	b.SHA256, b.Fields = sum, append(slices.Clone(b.Fields), approval.Field{Namespace: "likeness"})
	for i, f := range b.Fields {
		if f.Namespace == approval.Header && f.Name == "content-type" {
			b.Fields[i].Value = withoutBoundary(f.Value)
		}
	}
	return b.Digest()
}

func withoutBoundary(contentType string) string {
	media, params, err := mime.ParseMediaType(contentType)
	if err != nil || params["boundary"] == "" {
		return contentType
	}
	delete(params, "boundary")
	return mime.FormatMediaType(media, params)
}
