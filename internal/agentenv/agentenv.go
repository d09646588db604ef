// Package agentenv makes the environment in which a program goes through the forward proxy.
package agentenv

import (
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/internal/identity"
)

// PersonToken is the variable from which commands take an approver's or an operator's token.
const PersonToken = "COUNTERSIGN_TOKEN"

// Proxy is a forward proxy, as one agent uses it.
type Proxy struct {
	URL    url.URL
	Token  string
	Direct []string // the hosts that are reached without it
}

// Env is an environment: a list of NAME=VALUE.
type Env []string

// Get returns a variable's value, or "".
func (e Env) Get(name string) string {
	for _, setting := range e {
		if value, found := strings.CutPrefix(setting, name+"="); found {
			return value
		}
	}
	return ""
}

// set replaces a variable in any case of its name, since some runtimes read both.
func (e *Env) set(name, value string) {
	*e = append(slices.DeleteFunc(*e, func(setting string) bool {
		other, _, _ := strings.Cut(setting, "=")
		return strings.EqualFold(other, name)
	}), name+"="+value)
}

// UseProxy points the common runtimes at p.
func (e *Env) UseProxy(p Proxy) {
	p.URL.User = url.UserPassword("agent", p.Token)
	for _, v := range [][2]string{
		{"HTTPS_PROXY", p.URL.String()}, {"HTTP_PROXY", p.URL.String()}, {"ALL_PROXY", p.URL.String()}, {"NO_PROXY", strings.Join(p.Direct, ",")},
	} {
		e.set(v[0], v[1])
		*e = append(*e, strings.ToLower(v[0])+"="+v[1]) // curl reads http_proxy only so
	}
	e.set("NODE_USE_ENV_PROXY", "1")
	e.set("GIT_HTTP_PROXY_AUTHMETHOD", "basic") // or git would first ask with no sign-in, which is recorded
}

// DropTokens removes each variable that holds the token in [PersonToken], or one that looks
// like Countersign's and is not the agent's own. It returns their names.
func (e *Env) DropTokens(own string) (names []string) {
	person := strings.TrimSpace(e.Get(PersonToken))
	*e = slices.DeleteFunc(*e, func(setting string) bool {
		name, value, _ := strings.Cut(setting, "=")
		drop := strings.EqualFold(name, PersonToken) ||
			len(person) >= identity.MinTokenLength && person != own && strings.Contains(value, person) ||
			identity.HoldsNewToken(strings.ReplaceAll(value, own, ""))
		if drop {
			names = append(names, name)
		}
		return drop
	})
	return names
}
