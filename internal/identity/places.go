package identity

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// TokenHeader carries a credential when Authorization is meant for the tool.
const TokenHeader = "Countersign-Token"

const authorization = "Authorization"

// keyHeaders are where common API clients put their key.
var keyHeaders = []string{"X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Private-Token"}

// Places says where one gate looks for an agent's token, besides where all do.
type Places struct {
	Headers []string // canonical names
	Origins []string // of the pages that may use Basic

	// OAuth is set if a bearer JWT goes on to the tool. One JWT can then sign an agent in at both.
	OAuth bool
}

// Has reports whether a token in that header signs an agent in.
func (p Places) Has(name string) bool {
	return name == TokenHeader || name == authorization || slices.Contains(keyHeaders, name) || slices.Contains(p.Headers, name)
}

// An offer is what stands in a request where a token could.
type offer struct {
	token   string
	ambient bool // a browser may have added it unasked
	forTool bool // if it is a JWT, the tool gets it too
}

// consoleOffers are those that the console takes. Basic is not among them, because
// a browser would keep it, and send it with any site's requests.
func consoleOffers(r *http.Request) (offers []offer) {
	for _, value := range r.Header[TokenHeader] {
		offers = append(offers, offer{token: value})
	}
	if scheme, rest := cutScheme(r.Header.Get(authorization)); scheme == "bearer" && rest != "" {
		offers = append(offers, offer{token: rest})
	}
	return offers
}

// offers appends those that a gate takes, in order of precedence.
func (p Places) offers(offers []offer, r *http.Request) []offer {
	for _, value := range r.Header[TokenHeader] {
		offers = append(offers, offer{token: value})
	}
	for _, names := range [...][]string{{authorization}, keyHeaders, p.Headers} {
		for _, name := range names {
			for _, value := range r.Header[name] {
				if o := p.offer(r, name, value); o.token != "" {
					offers = append(offers, o)
				}
			}
		}
	}
	return offers
}

func (p Places) offer(r *http.Request, name, value string) offer {
	if name != authorization {
		return offer{token: lastWord(value)}
	}
	switch scheme, rest := cutScheme(value); {
	case scheme == "bearer":
		return offer{token: rest, forTool: p.OAuth}
	case scheme == "token":
		return offer{token: rest}
	case scheme == "basic":
		user, password := basic(rest)
		return offer{token: cmp.Or(password, user), ambient: p.FromStrangePage(r)}
	case scheme == sigV4, scheme == sigV4A:
		return offer{token: accessKeyID(scheme, rest)}
	case slices.Contains(p.Headers, authorization):
		return offer{token: lastWord(value)}
	}
	return offer{}
}

// Owns reports whether a header holds a credential of this directory, in any role and
// any form, and so must reach no tool, page or log. That is a token in any header, since
// some clients send their key twice, or a JWT for the gate where the gate takes one.
func (d *Directory) Owns(at Places, name string, values []string) bool {
	return slices.ContainsFunc(values, func(value string) bool {
		if len(value) < MinTokenLength {
			return false
		}
		scheme, rest := cutScheme(value)
		forTool := at.OAuth && name == authorization && (scheme == "bearer" || scheme == "") // "" may be DPoP
		owns := func(token string) bool {
			if _, found := d.tokens.lookup(token); found {
				return true
			}
			if forTool || !at.Has(name) {
				return false
			}
			issuer, _ := d.issuerOf(token)
			return issuer != nil
		}
		switch scheme {
		case "basic":
			if user, password := basic(rest); owns(user) || owns(password) {
				return true
			}
		case sigV4, sigV4A:
			if owns(accessKeyID(scheme, rest)) {
				return true
			}
		}
		return owns(lastWord(value))
	})
}

// The schemes of AWS's Signature Version 4, as cutScheme gives them.
const (
	sigV4  = "aws4-hmac-sha256"
	sigV4A = "aws4-ecdsa-p256-sha256"
)

var schemes = []string{"bearer", "token", "basic", sigV4, sigV4A}

// cutScheme returns a header's scheme in lowercase, and what follows it. If it has
// none of the known schemes, both are empty.
func cutScheme(value string) (scheme, rest string) {
	word, rest, _ := strings.Cut(value, " ")
	for _, scheme := range schemes {
		if len(word) == len(scheme) && strings.EqualFold(word, scheme) {
			return scheme, strings.TrimSpace(rest)
		}
	}
	return "", ""
}

func lastWord(s string) string { return strings.TrimSpace(s[strings.LastIndexAny(s, " \t")+1:]) }

// basic decodes a Basic credential. It does without the padding and the colon, which some clients leave out.
func basic(encoded string) (user, password string) {
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")) // what precedes an error may still be a token
	user, password, _ = strings.Cut(string(decoded), ":")
	return strings.TrimSpace(user), strings.TrimSpace(password)
}

// accessKeyID returns the KEY of "Credential=KEY/DATE/REGION/SERVICE/aws4_request".
// It counts from the end, because a token may hold a slash.
func accessKeyID(scheme, parameters string) string {
	_, credential, _ := strings.Cut(parameters, "Credential=")
	key, _, _ := strings.Cut(credential, "/aws4_request")
	scope := 3
	if scheme == sigV4A {
		scope = 2 // it has no region
	}
	for range scope {
		key = key[:max(strings.LastIndexByte(key, '/'), 0)]
	}
	return key
}

// FromStrangePage reports whether a browser sent the request for a page that is neither
// the gate's own nor on one of its Origins. Unlike [http.CrossOriginProtection] it counts
// GET too, since a GET can be a call.
func (p Places) FromStrangePage(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin != "*" && slices.Contains(p.Origins, origin) {
		return false
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	// Browsers send Sec-Fetch-Site only to HTTPS and loopback.
	page := cmp.Or(origin, r.Header.Get("Referer"))
	u, err := url.Parse(page)
	return page != "" && (err != nil || !strings.EqualFold(u.Host, r.Host))
}
