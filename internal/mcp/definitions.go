package mcp

import (
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/tooldef"
)

// maxList bounds a reply to tools/list whose definitions are read.
const maxList = 8 << 20

// listObserver reads the replies to tools/list requests.
type listObserver struct {
	*replyReader
	scrub func(string) string

	// Of the latest page, once that is stored.
	read    bool
	digests map[string]approval.Digest
	next    string // its cursor
}

func (o *listObserver) ScrubWith(scrub func(string) string) { o.scrub = scrub }

// observeLists stores what the wanted replies say, before the agent sees them.
func (r *request) observeLists(res *http.Response, wanted func(requestID) bool) *listObserver {
	o := &listObserver{scrub: func(s string) string { return s }}
	o.replyReader = newReplyReader(res, annotationDepth, func(rep reply) {
		if tools := rep.result.Get("tools"); wanted(rep.id) && tools.IsArray() {
			r.recordHints(tools, o.isName)
			page := o.definitions(tools)
			// The error is ignored: if this write fails, the store accepts no calls either.
			_ = r.Gate.Catalog(r.Store).Keep(page, time.Now())
			o.next = strings.Clone(rep.result.Get("nextCursor").Str)
			seen := tooldef.Page{Tools: page, Last: o.next == ""}
			o.digests, o.read = seen.Digests(), r.pin(seen) == nil
		}
	})
	o.messages.maxWhole = maxList
	return o
}

// isName refuses a name with a credential in it, which no agent will see.
func (o *listObserver) isName(name string) bool { return isName(name) && o.scrub(name) == name }

// definitions reads the message that has just ended, of whose tools it is given the outline.
func (o *listObserver) definitions(tools gjson.Result) (page []tooldef.Definition) {
	whole := o.messages.whole
	if whole != nil {
		tools = readReply(gjson.Parse(view(whole)), approval.Digest{}).result.Get("tools")
	}
	tools.ForEach(func(_, tool gjson.Result) bool {
		switch name := tool.Get("name").Str; {
		case !o.isName(name):
		case whole == nil:
			page = append(page, tooldef.Definition{Name: name, Status: api.DefinitionTooLarge})
		default:
			page = append(page, tooldef.Read(name, []byte(tool.Raw), o.scrub))
		}
		return true
	})
	return page
}
