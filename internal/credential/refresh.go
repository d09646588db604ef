package credential

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store"
)

// leaseMargin is how much longer than a fetch a lease lasts, for the commits around it.
const leaseMargin = 5 * time.Second

// chain is a configured refresh token and those that replace it.
//
// A provider may take each only once, and revoke them all if it sees one again.
// So the latest is kept in the store, where every config, process and node finds
// it, and whoever uses it first takes a lease there.
type chain struct {
	provider *provider
	first    string
	record   store.Record
	holder   string // names this chain in a lease

	unsaved *link // what the provider last gave, if the store did not take it
}

// link is the stored state of a chain.
type link struct {
	token
	Number     int       `json:"number"` // of fetches so far
	Holder     string    `json:"holder,omitempty"`
	LeaseUntil time.Time `json:"lease_until,omitzero"`
}

func newChain(p *provider, refreshToken string) *chain {
	// Another refresh token in the config starts another chain.
	name := approval.Sum([]byte(p.url + "\n" + p.clientID + "\n" + refreshToken)).String()
	return &chain{provider: p, first: refreshToken, record: store.Record{Kind: "oauth2-token", Name: name}, holder: rand.Text()}
}

var (
	errLeased = errors.New("another node is refreshing the token, and has not finished")
	errFresh  = errors.New("the stored token is fresh")
)

// next returns a fresh token other than refused: the stored one, or else a new
// one. It must not be called twice at once.
func (c *chain) next(s *store.Store, refused string, now func() time.Time) (token, error) {
	if c.unsaved != nil {
		if err := c.save(s, *c.unsaved); err != nil {
			return token{}, err
		}
	}
	latest, err := c.lease(s, refused, now)
	if errors.Is(err, errFresh) {
		return latest.token, nil
	} else if err != nil {
		return token{}, err
	}
	t, err := c.provider.fetch(cmp.Or(latest.Refresh, c.first))
	if err != nil {
		return token{}, errors.Join(err, c.release(s))
	}
	return t, c.save(s, link{token: t, Number: latest.Number + 1})
}

// lease waits for the right to use the refresh token. If there is no need of
// that, because the stored access token will do, it returns errFresh.
func (c *chain) lease(s *store.Store, refused string, now func() time.Time) (latest link, _ error) {
	watch := s.Watch(c.record.Topic())
	defer watch.Stop()
	patience := time.After(c.provider.timeout)
	for {
		err := c.change(s, func(l *link) error {
			latest = *l
			switch {
			case l.fresh(now()) && l.Access != refused:
				return errFresh
			case l.Holder != c.holder && now().Before(l.LeaseUntil):
				return errLeased
			}
			l.Holder, l.LeaseUntil = c.holder, now().Add(c.provider.timeout+leaseMargin)
			return nil
		})
		if !errors.Is(err, errLeased) {
			return latest, err
		}
		select {
		case <-watch.C:
		case <-time.After(latest.LeaseUntil.Sub(now())):
		case <-patience:
			return latest, err
		}
	}
}

func (c *chain) release(s *store.Store) error {
	return c.change(s, func(l *link) error {
		if l.Holder == c.holder {
			l.Holder, l.LeaseUntil = "", time.Time{}
		}
		return nil
	})
}

// save stores a link and ends the lease, unless the chain has gone further.
func (c *chain) save(s *store.Store, next link) error {
	c.unsaved = &next
	err := c.change(s, func(l *link) error {
		if l.Number < next.Number {
			*l = next
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("storing the new refresh token: %w", err)
	}
	c.unsaved = nil
	return nil
}

func (c *chain) change(s *store.Store, change func(*link) error) error {
	return s.Swap(c.record, 0, func(old []byte) ([]byte, error) {
		var l link
		if old != nil {
			if err := json.Unmarshal(old, &l); err != nil {
				return nil, err
			}
		}
		if err := change(&l); err != nil {
			return nil, err
		}
		return json.Marshal(l)
	})
}
