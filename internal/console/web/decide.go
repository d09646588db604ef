package web

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
)

// displayed loads a call with its arguments, if they are still the ones that the visitor's page showed.
func (h *Handler) displayed(r *request) (*api.Call, error) {
	// Check the binding before loading them, or other bytes would be recorded as shown.
	for _, withArguments := range []bool{false, true} {
		c, err := h.load(r, withArguments)
		if err != nil {
			return nil, err
		}
		if c.Binding != r.FormValue("binding") {
			return nil, problem(http.StatusConflict, "Someone edited this call after your page was drawn. Nothing was decided.")
		}
		if c.Body != nil {
			return &c, nil
		}
	}
	if r.who.Role != identity.Approver {
		return nil, problem(http.StatusForbidden, "Only approvers see a call’s arguments.")
	}
	return nil, problem(http.StatusConflict, "The gate does not hold this call’s arguments.")
}

func (h *Handler) decide(r *request) (err error) {
	d := api.Decision{Decision: r.PostFormValue("decision"), Binding: r.PostFormValue("binding"), Reason: r.words("reason"), End: r.endings()}
	if d.Decision == api.Reject && d.Reason == "" {
		return problem(http.StatusBadRequest, "Give a reason, so that the agent knows what to do instead.")
	}
	if r.PostForm.Has("body_base64") {
		d.Body, err = base64.StdEncoding.DecodeString(r.PostFormValue("body_base64"))
		if err != nil {
			return problem(http.StatusBadRequest, "The edit did not arrive whole, so nothing was decided.")
		}
	}
	err = act(h, r, h.service.Decide, d)
	if err != nil && h.alreadyApproved(r, d) {
		return h.redirect(r, callPath(r.PathValue("ref"))+"#decision")
	}
	return err
}

// alreadyApproved reports whether this person has approved these bytes. If so, the
// decision was sent twice, and its failure after the call has run is not an error.
func (h *Handler) alreadyApproved(r *request, d api.Decision) bool {
	c, err := h.load(r, false)
	if err != nil || d.Decision != api.Approve || !voted(&c, r.who) {
		return false
	}
	if d.Body != nil {
		return c.SHA256 == approval.Sum(d.Body).String()
	}
	return c.Binding == d.Binding
}

func (h *Handler) revoke(r *request) error {
	return act(h, r, h.service.Revoke, api.Revocation{Reason: r.words("reason")})
}

func (h *Handler) note(r *request) error {
	return act(h, r, h.service.Note, api.Note{Text: r.words("text")})
}

// act calls do on the call that the path names and, if that succeeds, redirects to the call's page.
func act[In any](h *Handler, r *request, do func(identity.Principal, string, In) (api.Call, error), in In) error {
	c, err := do(r.who, r.PathValue("ref"), in)
	if err != nil {
		return err
	}
	return h.redirect(r, decidedPath(&c))
}

// words is what a person wrote in a box.
func (r *request) words(name string) string { return strings.TrimSpace(typed(r.PostFormValue(name))) }
