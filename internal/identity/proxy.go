package identity

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
)

// ProxyHeader carries an agent's credential to the forward proxy.
const ProxyHeader = "Proxy-Authorization"

// A ProxySignIn is what a client showed the forward proxy. A tunnel keeps it, so
// that each request is signed in by the directory then in force.
type ProxySignIn struct {
	offers []offer
	tls    *tls.ConnectionState
}

// ProxySignInOf takes a token or JWT as Basic or Bearer, and any client certificate.
func ProxySignInOf(r *http.Request) ProxySignIn {
	s := ProxySignIn{tls: r.TLS}
	for _, value := range r.Header[ProxyHeader] {
		scheme, token := cutScheme(value)
		if scheme == "basic" {
			user, password := basic(token)
			token = cmp.Or(password, user)
		}
		s.offers = append(s.offers, offer{token: token})
	}
	return s
}

// ProxyAgent signs in an agent at the forward proxy.
func (d *Directory) ProxyAgent(ctx context.Context, s ProxySignIn) (Principal, error) {
	if len(s.offers) > 1 {
		return Principal{}, fmt.Errorf("%w: the request has more than one", ErrBadCredential)
	}
	return onlyAgent(d.authenticate((&http.Request{TLS: s.tls}).WithContext(ctx), s.offers))
}

// CheckAlone returns an error if a request holds the credential of an agent other than this one.
func (d *Directory) CheckAlone(r *http.Request, at Places, agent string) error {
	var room [2]offer
	if slices.ContainsFunc(at.offers(room[:0], r), func(o offer) bool { return d.namesAnother(o, agent) }) {
		return errTwoAgents
	}
	return nil
}
