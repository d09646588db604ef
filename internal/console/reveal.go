package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/mask"
	"github.com/countersign-proxy/countersign/internal/text/wording"
	"github.com/countersign-proxy/countersign/store"
)

// Reveal returns one of a call's masked secrets, once the evidence has recorded who was given it.
func (s *Service) Reveal(who identity.Principal, ref string, r api.Reveal) (api.Secret, error) {
	p, err := s.decider(who, r.OnBehalfOf, "")
	if err != nil {
		return api.Secret{}, err
	}
	seen, err := approval.ParseDigest(r.Binding)
	if err != nil {
		return api.Secret{}, badRequest("binding must be the one that the call showed: %s.", err)
	}
	if err := s.requireVisible(who, ref); err != nil {
		return api.Secret{}, err
	}
	c, err := s.Store.Call(ref)
	if err != nil {
		return api.Secret{}, err
	}
	args, err := s.keptArguments(ref, 0)
	switch {
	case err != nil:
		return api.Secret{}, err
	case args == nil:
		return api.Secret{}, refusal(http.StatusConflict, "arguments_gone", "The gate does not hold this call's arguments.")
	case args.Binding.Digest() != seen:
		return api.Secret{}, s.refused(c, approval.ErrStale)
	}
	var shown api.Call
	s.Attach(&shown, c, args, s.maxBody(c.Gate))
	shown.ToolDefinition, err = s.Claims(c, shown.Body)
	if err != nil {
		return api.Secret{}, err
	}
	view := wording.Read(&shown)
	view.LayOut()
	secrets := view.Secrets
	if r.Number < 1 || r.Number > len(secrets) {
		return api.Secret{}, badRequest("There is no secret %d: this call has %s.", r.Number, wording.Plural(len(secrets), "secret"))
	}
	c, err = s.Store.Update(ref, nil, func(step *approval.Step, c *approval.Call) error { return c.Reveal(step, p, seen, r.Number) })
	if err != nil {
		return api.Secret{}, s.refused(c, err)
	}
	secret := secrets[r.Number-1]
	return api.Secret{Number: r.Number, Place: secret.Place, Value: []byte(secret.Value)}, nil
}

// revealFor is how long a page may show a secret on the strength of one event.
const revealFor = time.Minute

// JustRevealed reports whether the events of a call record that who has just been given that secret.
func JustRevealed(events []evidence.Event, who identity.Principal, binding string, number int) bool {
	return slices.ContainsFunc(events, func(e evidence.Event) bool {
		return e.Type == evidence.Revealed && e.Approver == who.Name && e.Binding == binding && e.Secret == number && time.Since(e.At) < revealFor
	})
}

// checkMasks refuses an edit that was made from a masked copy, as from what "show" prints.
func checkMasks(g *call.Gate, args *store.Arguments, edit []byte) error {
	contentType := args.Binding.Field(approval.Header, "content-type")
	if g.IsMCP() {
		contentType = "application/json"
	}
	if err := mask.CheckEdit(body.New(args.Body, contentType), body.New(edit, contentType)); err != nil {
		return refusal(http.StatusBadRequest, "mask_in_edit", "%s In the console, leave a mask whole or replace all of it. Elsewhere, edit the exact bytes, as from show --body.", wording.Sentence(err))
	}
	return nil
}
