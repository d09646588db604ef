package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/tooldef"
)

// maxPages bounds the gate's own reading of a list.
const maxPages = 100

// pin takes a page into the gate's pins, if it has them, and brings open calls up to date.
func (r *request) pin(page tooldef.Page) error {
	if !r.config.PinTools {
		return nil
	}
	changed, err := r.Gate.Pins(r.Store).See(page, time.Now())
	if changed && err == nil {
		r.Reassess()
	}
	return err
}

// Relist reads the server's list on the call's own session, as far as the called tool.
// The server need not announce a change, and the client need not ask.
func (r *callRequest) Relist(send call.Aside) (listed approval.Digest, _ *api.Problem) {
	header := r.Header.Clone()
	maps.DeleteFunc(header, func(name string, _ []string) bool { return name == headerName || strings.HasPrefix(name, headerParam) })
	header.Set("Accept", "application/json, "+eventStream)
	params := []byte("{}")
	if r.version() >= stateless {
		header.Set(headerMethod, methodList)
		params = set(set(params, pathVersion, quote(r.version())), pathCapabilities, []byte(cmp.Or(r.params.meta.Get(strings.TrimPrefix(pathCapabilities, "_meta.")).Raw, "{}")))
	}
	for _, f := range r.params.fields {
		if f.Namespace == approval.MCPMeta { // a tenant, say, which may have tools of its own
			params = set(params, "_meta."+gjson.Escape(f.Name), []byte(f.Value))
		}
	}
	ctx, cancel := context.WithTimeout(r.Request.Context(), relistTimeout)
	defer cancel()

	board, err := r.Gate.Pins(r.Store).Board()
	found := false
	for page := 0; err == nil && page < maxPages; page++ {
		id := "countersign-" + rand.Text()
		var list *listObserver
		var status int
		send(ctx, http.MethodPost, header.Clone(), fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`, id, methodList, params), asideHooks{
			observe: func(res *http.Response) call.Observer {
				status, list = res.StatusCode, r.observeLists(res, func(got requestID) bool { return got == requestID(`"`+id) })
				if slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, status) {
					r.challenge = &api.Response{Status: status, Header: http.Header{"Www-Authenticate": res.Header["Www-Authenticate"]}}
				}
				return list
			},
		})
		if list == nil || !list.read {
			return listed, call.Problem(call.NotSent, fmt.Sprintf("The gate could not get the server's list of tools (HTTP status %d), so it can't tell that this one is unchanged. "+
				"Nothing was sent, and no approval was used up. It is safe to send the same request again.", status))
		}
		if d, here := list.digests[r.params.name]; here {
			listed, found = d, true
		}
		switch {
		case found && (board.Settled || list.next == ""):
			return listed, nil
		case list.next == "":
			if r.pin(tooldef.Page{Gone: r.params.name}) != nil {
				return listed, call.Problem(call.StoreUnavailable, "")
			}
			return listed, nil
		}
		params = set(params, "cursor", quote(list.next))
	}
	if err != nil {
		return listed, call.Problem(call.StoreUnavailable, "")
	}
	return listed, call.Problem(call.NotSent, fmt.Sprintf("The server's list of tools has over %d pages, so the gate can't check this one. Tell the user.", maxPages))
}

// relistTimeout leaves time for a stdio server to start.
const relistTimeout = 2 * time.Minute

// pinnedOnly amends a list so that the model reads only what is pinned. A tool that has no pin is left out.
func (r *request) pinnedOnly(reply []byte) []byte {
	tools := gjson.GetBytes(reply, "result.tools")
	if !tools.Exists() {
		return reply
	}
	pins := r.Gate.Pins(r.Store)
	board, _ := pins.Board() // if the store fails, no tool has a pin
	var kept [][]byte
	for _, tool := range tools.Array() {
		name := tool.Get("name").Str
		pinned := board.Tools[name].Pinned
		text := []byte(tool.Raw)
		if d := tooldef.Read(name, text, func(s string) string { return s }); d.JSON == nil || d.Digest != pinned {
			text, _ = pins.Definition(pinned)
		}
		if text != nil {
			kept = append(kept, text)
		}
	}
	return set(reply, "result.tools", slices.Concat([]byte("["), bytes.Join(kept, []byte(",")), []byte("]")))
}
