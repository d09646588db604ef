package mcp

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store"
)

// The namespaces of what the store keeps of a call's first request, beside its binding.
const (
	keptMirror  = "mcp-mirror"  // an Mcp-Param header
	keptRequest = "mcp-request" // its revision and its _meta, for a run that no client brings its own to
)

func (r *callRequest) mirrors() (fields []approval.Field) {
	for name, values := range r.Header {
		if strings.HasPrefix(name, headerParam) && len(values) > 0 {
			fields = append(fields, approval.Field{Namespace: keptMirror, Name: name, Value: values[0]})
		}
	}
	return fields
}

// unbound returns what [protocol.Write] needs of the request, beside its binding.
func (r *callRequest) unbound() []approval.Field {
	return append(r.mirrors(),
		approval.Field{Namespace: keptRequest, Name: "version", Value: strings.Clone(r.version())},
		approval.Field{Namespace: keptRequest, Name: "_meta", Value: strings.Clone(r.params.meta.Raw)})
}

func (p *protocol) Write(a *store.Arguments, header http.Header, live []byte) []byte {
	return p.write(a, header, live)
}

// write puts the bound parts of a tools/call together again, each byte for byte.
// Its id and the rest of its _meta are those of the live tools/call, if there is one.
func (c *Config) write(a *store.Arguments, header http.Header, live []byte) []byte {
	id, unbound := gjson.GetBytes(live, "id").Raw, gjson.GetBytes(live, "params._meta")
	skipped := append(slices.Clip(c.BindMeta), metaCallID)
	if len(live) == 0 {
		first := approval.Binding{Fields: a.Passed}
		id, unbound = "1", gjson.Parse(first.Field(keptRequest, "_meta"))
		skipped = append(skipped, metaProgress)
		speak(header, cmp.Or(first.Field(keptRequest, "version"), ownVersion))
	}
	name := a.Binding.Field(approval.MCP, "name")
	setMirrors(header, name, a)

	params := []string{`"name":` + string(quote(name))}
	var meta []string
	for _, f := range a.Binding.Fields {
		member := string(quote(f.Name)) + ":" + f.Value
		if f.Namespace == approval.MCPMeta {
			meta = append(meta, member)
		} else if f.Namespace == approval.MCP && f.Name != "name" {
			params = append(params, member)
		}
	}
	unbound.ForEach(func(key, value gjson.Result) bool {
		if key.Exists() && !slices.Contains(skipped, key.Str) {
			meta = append(meta, key.Raw+":"+value.Raw)
		}
		return true
	})
	if meta != nil {
		params = append(params, `"_meta":{`+strings.Join(meta, ",")+"}")
	}
	if len(a.Body) > 0 {
		params = append(params, `"arguments":`+string(a.Body))
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s}}`, id, methodCall, strings.Join(params, ","))
}

// speak sets the headers of a tools/call that the gate makes as a client of that revision.
func speak(header http.Header, version string) {
	header.Set("Accept", "application/json, "+eventStream)
	header.Set(headerVersion, version)
	header.Del(headerSession)
	header.Del(headerResume)
	if version >= stateless {
		header.Set(headerMethod, methodCall)
	}
}

// setMirrors makes the headers that mirror the body, if the client sends any, agree with a stored call.
func setMirrors(header http.Header, tool string, a *store.Arguments) {
	if header[headerName] == nil && header[headerMethod] == nil {
		return
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, headerParam) })
	header.Set(headerName, encodeMirror(tool))
	for _, f := range a.Passed {
		if f.Namespace != keptMirror {
			continue
		}
		value, found := f.Value, true
		if a.Proposed != nil {
			value, found = remirror(f.Name, f.Value, a.Proposed, a.Body)
		}
		if found {
			header.Set(f.Name, value)
		}
	}
}
