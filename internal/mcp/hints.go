package mcp

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/store"
)

const (
	annotationDepth = 5 // message, result, tools, tool, annotations
	maxHints        = 10_000
)

// hints names the record of the tools that this gate's server calls read-only.
// Each name in it stands between two newlines, which no name can contain.
func (r *request) hints() store.Record {
	return store.Record{Kind: "mcp-hints", Name: r.Gate.Name + "/" + approval.Sum([]byte(r.Gate.Target)).String()}
}

// hinted reports whether the server last listed the called tool as read-only.
func (r *callRequest) hinted() bool {
	names, _ := r.Store.Get(r.hints()) // if the store fails, the tool has no hint
	return bytes.Contains(names, []byte("\n"+r.params.name+"\n"))
}

// recordHints stores what has changed, before the agent sees the list. A list
// is one page, so it says nothing of the tools that it leaves out.
func (r *request) recordHints(tools gjson.Result, isName func(string) bool) {
	listed := map[string]bool{}
	tools.ForEach(func(_, tool gjson.Result) bool {
		if name := tool.Get("name").Str; isName(name) {
			before, repeated := listed[name]
			listed[strings.Clone(name)] = tool.Get("annotations.readOnlyHint").Type == gjson.True && (before || !repeated)
		}
		return true
	})
	stored, _ := r.Store.Get(r.hints())
	_, changed := mergeHints(stored, listed)
	if len(changed) == 0 {
		return
	}
	// The events are queued first, so no hint is in force without its evidence.
	for _, name := range changed {
		r.Store.Record(evidence.Event{Type: evidence.Hinted, Gate: r.Gate.Name, Tool: name, ReadOnly: listed[name]})
	}
	// The error is ignored: if this write fails, the store accepts no calls either.
	_ = r.Store.Swap(r.hints(), 0, func(old []byte) ([]byte, error) {
		merged, _ := mergeHints(old, listed)
		return merged, nil
	})
}

func mergeHints(stored []byte, listed map[string]bool) (merged []byte, changed []string) {
	names := strings.FieldsFunc(string(stored), func(r rune) bool { return r == '\n' }) // they are sorted
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		switch i, found := slices.BinarySearch(names, name); {
		case found && !listed[name]:
			names = slices.Delete(names, i, i+1)
		case !found && listed[name] && len(names) < maxHints:
			names = slices.Insert(names, i, name)
		default:
			continue
		}
		changed = append(changed, name)
	}
	return []byte("\n" + strings.Join(names, "\n") + "\n"), changed
}
