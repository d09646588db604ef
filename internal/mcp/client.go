package mcp

import (
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Mirrors writes the headers that a client of revision 2026-07-28 must send with a message.
type Mirrors struct {
	params sync.Map // by tool: the gjson path of the argument for each Mcp-Param header
}

// Learn reads, in a reply to tools/list, which arguments the tools want mirrored.
func (m *Mirrors) Learn(reply []byte) {
	for _, tool := range gjson.GetBytes(reply, "result.tools").Array() {
		paths := map[string]string{}
		findMirrored(paths, "params.arguments", tool.Get("inputSchema"))
		m.params.Store(tool.Get("name").Str, paths)
	}
}

func findMirrored(paths map[string]string, at string, schema gjson.Result) {
	const maxDepth = 16
	schema.Get("properties").ForEach(func(key, property gjson.Result) bool {
		path := at + "." + gjson.Escape(key.Str)
		if name := property.Get("x-mcp-header").Str; name != "" {
			paths[headerParam+name] = path
		} else if strings.Count(path, ".") < maxDepth {
			findMirrored(paths, path, property)
		}
		return true
	})
}

// Set reports false, and sets nothing, for a message of an earlier revision.
func (m *Mirrors) Set(h http.Header, message []byte) bool {
	root := gjson.Parse(view(message))
	version, method := root.Get("params."+pathVersion).Str, root.Get("method").Str
	if version == "" {
		return false
	}
	h.Set(headerVersion, version)
	h.Set(headerMethod, method)
	if member := definedMethods[method]; member != "" {
		h.Set(headerName, encodeMirror(root.Get("params."+member).Str))
	}
	if paths, known := m.params.Load(root.Get("params.name").Str); known && method == methodCall {
		for header, path := range paths.(map[string]string) {
			if value := root.Get(path); value.Type != gjson.Null && value.Type != gjson.JSON {
				h.Set(header, encodeMirror(value.String()))
			}
		}
	}
	return true
}
