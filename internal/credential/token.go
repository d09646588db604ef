package credential

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/countersign-proxy/countersign/store"
)

// retryAfter is how long a failed fetch stands, so that busy agents don't flood the provider.
const retryAfter = time.Second

// token is what a provider gave. With a refresh token, its JSON is stored.
type token struct {
	Access  string    `json:"access,omitempty"`
	Refresh string    `json:"refresh,omitempty"`
	RenewAt time.Time `json:"renew_at,omitzero"` // a little before Expiry
	Expiry  time.Time `json:"expiry,omitzero"`   // zero if the provider did not say
}

func (t token) fresh(now time.Time) bool {
	return t.Access != "" && (t.Expiry.IsZero() || now.Before(t.RenewAt))
}

func (t token) valid(now time.Time) bool {
	return t.Access != "" && (t.Expiry.IsZero() || now.Before(t.Expiry))
}

// keeper is the source for an OAuth 2 client. It keeps one token for all of a
// gate's requests, and fetches one at a time.
type keeper struct {
	provider *provider
	chain    *chain // nil for client credentials
	now      func() time.Time
	flight   singleflight.Group

	mu       sync.Mutex
	current  token
	refused  string   // the latest access token to which the tool answered 401
	recent   []string // access tokens
	secrets  []string
	failure  error
	failedAt time.Time
}

func newKeeper(p *provider, refreshToken string) *keeper {
	k := &keeper{provider: p, now: time.Now}
	if refreshToken != "" {
		k.chain = newChain(p, refreshToken)
	}
	return k
}

func (k *keeper) Add(r *Request) (Added, error) {
	got, err := k.get(r.Out.Context(), r.Store)
	if err != nil {
		return Added{}, err
	}
	r.Out.Header.Set("Authorization", "Bearer "+got.access)
	return Added{Secrets: got.secrets, Refused: func() { k.drop(got.access) }}, nil
}

// grant is an access token, and all that a reply to it must not show.
type grant struct {
	access  string
	secrets []string
}

func (k *keeper) get(ctx context.Context, s *store.Store) (grant, error) {
	if got, ok := k.cached(); ok {
		return got, nil
	}
	select {
	case result := <-k.flight.DoChan("", func() (any, error) { return k.renew(s) }):
		return result.Val.(grant), result.Err
	case <-ctx.Done():
		return grant{}, ctx.Err()
	}
}

func (k *keeper) cached() (grant, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return grant{k.current.Access, k.secrets}, k.current.fresh(k.now())
}

// renew fetches a token. If that fails, one that has not yet expired will do.
func (k *keeper) renew(s *store.Store) (grant, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.current.fresh(k.now()) && (k.failure == nil || k.now().Sub(k.failedAt) >= retryAfter) {
		refused := k.refused
		k.mu.Unlock()
		t, err := k.fetch(s, refused)
		k.mu.Lock()
		k.failure, k.failedAt = err, k.now()
		if err == nil {
			k.current, k.recent = t, withRecent(k.recent, t.Access)
			k.secrets = append(slices.Clone(k.recent), t.Refresh, k.provider.clientSecret())
		}
	}
	if k.failure != nil && !k.current.valid(k.now()) {
		return grant{}, k.failure
	}
	return grant{k.current.Access, k.secrets}, nil
}

func (k *keeper) fetch(s *store.Store, refused string) (t token, err error) {
	if k.chain != nil {
		t, err = k.chain.next(s, refused, k.now)
	} else {
		t, err = k.provider.fetch("")
	}
	if err != nil {
		return token{}, err
	}
	return t, checkHeaderValue("the provider's access token", t.Access)
}

// drop forgets an access token, unless it has been replaced already.
func (k *keeper) drop(access string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.current.Access == access {
		k.current, k.refused = token{}, access
	}
}
