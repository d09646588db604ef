package console

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// LinkPath is the page that a sign-in link opens.
const LinkPath = "/sign-in/link"

const linkLifetime = 30 * time.Minute

var errLinkUsed = errors.New("that link has been used, or has expired: make another with “countersign sign-in”")

func linkRecord(secret string) store.Record {
	return store.Record{Kind: "sign-in-link", Name: approval.Sum([]byte(secret)).String()}
}

// SignInLink returns a link that signs one browser in as who.
func (s *Service) SignInLink(who identity.Principal, _ struct{}) (api.SignInLink, error) {
	if err := require(who, []identity.Role{identity.Approver, identity.Auditor, identity.Operator}); err != nil {
		return api.SignInLink{}, err
	}
	// A provider vouches for one request at a time, and a link would keep working after it stopped.
	if who.Source != identity.SourceToken {
		return api.SignInLink{}, fmt.Errorf("%w: a sign-in link takes a token", identity.ErrForbidden)
	}
	secret := rand.Text()
	stored, _ := json.Marshal(who) // strings always marshal
	return api.SignInLink{
		URL:       strings.TrimRight(s.Config().ConsoleURL, "/") + LinkPath + "#" + secret,
		ExpiresAt: time.Now().Add(linkLifetime).UTC().Truncate(time.Second),
	}, s.Store.Put(linkRecord(secret), stored, linkLifetime)
}

// UseSignInLink returns, once, the person whose link has that secret.
func (s *Service) UseSignInLink(secret string) (who identity.Principal, err error) {
	stored, err := s.Store.Take(linkRecord(secret))
	if errors.Is(err, store.ErrNotFound) {
		return who, errLinkUsed
	} else if err != nil {
		return who, err
	}
	if err := json.Unmarshal(stored, &who); err != nil {
		return who, err
	}
	return s.Config().People.Refresh(who)
}
