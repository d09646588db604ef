package call

import (
	"errors"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// userField stands in a binding in place of the digest of an OAuth token. No header has its name.
const userField = "authorization:subject"

// bindUser binds whom a passed token speaks for, if the gate can verify that, and
// not the token, which is refreshed sooner than people decide. A call that is bound
// to the very token, as one approved in advance is, stays so.
func (j *Judged) bindUser(callID string) *Answer {
	b := j.Bound
	binding := &b.arguments.Binding
	i := slices.IndexFunc(binding.Fields, func(f approval.Field) bool {
		return f.Namespace == approval.Credential && f.Name == "authorization"
	})
	if i < 0 || !b.Gate.TokenPlaces().OAuth {
		return nil
	}
	issuer, subject, err := b.Gate.People.Bearer(b.Request.Context(), b.Header["Authorization"])
	// Most clients refresh a token only after a 401, and the server, which would give that, gets no unapproved call.
	if o := &b.Gate.Options; errors.Is(err, identity.ErrExpired) && o.Resume != "" && o.Mode != Shadow {
		return j.Refuse(Problem(Unauthenticated, "The user's OAuth token has expired, so the call did not run. Refresh it, and send the request again."))
	}
	if subject == "" {
		return nil
	}
	exact := store.Request{Ref: b.Ref, Subject: approval.Subject{Agent: b.Agent.Name, CallID: callID}}
	exact.Binding = binding.Digest()
	if known, err := b.Store.Expects(&exact); err != nil {
		return j.storeFailed(err)
	} else if known {
		return nil
	}
	binding.Fields = slices.Clone(binding.Fields)
	binding.Fields[i].Name, binding.Fields[i].Value = userField, approval.Sum([]byte(issuer+"\n"+subject)).String()
	return nil
}
