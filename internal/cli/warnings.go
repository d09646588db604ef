package cli

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/console/web/payload"
	"github.com/countersign-proxy/countersign/internal/visible"
)

// warnings are what the console's page would warn of. Like the page, it reads
// the request as the tool will, so an escape hides nothing.
func warnings(c api.Call) (found []string) {
	address, query, _ := strings.Cut(c.URL, "?")
	if decoded, err := url.PathUnescape(address); err == nil {
		address = decoded
	}
	texts, contentType := []string{c.CallID, c.Tool, address}, ""
	for _, f := range c.Fields {
		texts = append(texts, f.Name, string(f.Value))
		if f.Namespace == approval.Header && f.Name == "content-type" {
			contentType = string(f.Value)
		}
	}
	// The gate drops charset=utf-8 when it binds the type, so any that is left is another.
	if strings.Contains(strings.ToLower(contentType), "charset") {
		found = append(found, "The body is shown as UTF-8, but the tool is told another character set.")
	}
	if c.MCP {
		contentType = "application/json"
	}

	var twins []payload.Twins
	for _, part := range []payload.Body{payload.Query(query), payload.New(c.Body, contentType)} {
		if part.Format != payload.Binary {
			texts = append(texts, string(part.Bytes))
		}
		twins = append(twins, part.Keys(func(k payload.Key) { texts = append(texts, k.Name) })...)
		for f := range part.Fields() {
			texts = append(texts, f.Text())
		}
	}
	for i, text := range texts {
		// Forms and uploads end their lines with CRLF: that is shown, but is no cause for alarm.
		texts[i] = strings.ReplaceAll(text, "\r\n", "\n")
	}
	for _, kind := range visible.Kinds(texts...) {
		found = append(found, kind.Warning())
	}
	if len(twins) > 0 {
		found = append(found, "Keys differ only in case, so the tool may read either: "+nameTwins(twins)+".")
	}
	if len(c.Dropped) > 0 {
		found = append(found, "The tool will not get these headers: "+strings.Join(c.Dropped, ", ")+".")
	}
	if t := c.Twin; t != nil {
		found = append(found, fmt.Sprintf("An identical call, %s, started at %s: %s.", t.Ref, moment(t.StartedAt), outcome(t.State, t.Status)))
	}
	return found
}

func nameTwins(twins []payload.Twins) string {
	const named = 5
	var pairs []string
	for _, t := range twins[:min(len(twins), named)] {
		pairs = append(pairs, fmt.Sprintf(`"%.40s" and "%.40s"`, t.First.Name, t.Second.Name))
	}
	if len(twins) > named {
		pairs = append(pairs, fmt.Sprint(len(twins)-named, " more"))
	}
	return strings.Join(pairs, "; ")
}
