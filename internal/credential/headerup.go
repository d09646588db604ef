package credential

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/countersign-proxy/countersign/internal/scrub"
)

var (
	// Names, in lower case, of headers that carry a credential, and of those that describe a request.
	secretName  = regexp.MustCompile(`auth|key|token|secret|passw|credential|cookie|session|signature|jwt|assertion`)
	routineName = regexp.MustCompile(`^(host|origin|referer|user-agent|via|forwarded|idempotency-key|x-real-ip|(accept|content-|x-forwarded-(for|host|proto|port|prefix|uri)).*)$|` +
		`(^|-)(version|beta|account|org|organization|project|tenant|region|user|username|email|type|method)(-id)?$`)

	placeholder = regexp.MustCompile(`\{[\w.][^{}]*\}`)

	// Placeholders whose values the agent has, or could have, anyway.
	public = regexp.MustCompile(`^\{(time\.|system\.|http\.(request\.|reverse_proxy\.|regexp\.|auth\.user\.id\}))`)

	// A word that no person made up: it is long, and has letters and digits.
	longWord = regexp.MustCompile(`[\w+/=.~-]{20,}`)
)

// HeaderUp is the source for a header that the proxy has already written. It
// adds nothing, and finds the secrets in the value.
type HeaderUp struct {
	name    string
	named   bool           // the header's name says that it is a credential
	literal []string       // the secrets that stand in the config itself
	shape   *regexp.Regexp // of the value, with a group for each secret placeholder; nil if it has none
	whole   bool           // the value has nothing of the agent's in it
	seen    atomic.Pointer[seen]
}

// seen is a header's latest values, and the secrets in them.
type seen struct{ values, secrets []string }

// NewHeaderUp returns the source for a header that is set to template, or nil if that is plainly no secret.
func NewHeaderUp(name, template string) *HeaderUp {
	lower := strings.ToLower(name)
	if routineName.MatchString(lower) {
		return nil
	}
	h := &HeaderUp{name: http.CanonicalHeaderKey(name), named: secretName.MatchString(lower), whole: true}
	texts := placeholder.Split(template, -1)
	shape := regexp.QuoteMeta(texts[0])
	for i, p := range placeholder.FindAllString(template, -1) {
		group := "(?:.*)"
		switch {
		case public.MatchString(p):
			h.whole = false
		case h.named, strings.HasPrefix(p, "{env."), strings.HasPrefix(p, "{file."):
			group = "(.*)"
		}
		shape += group + regexp.QuoteMeta(texts[i+1])
	}
	if compiled, err := regexp.Compile("(?s)" + shape); err == nil && compiled.NumSubexp() > 0 {
		h.shape = compiled
	}
	for _, text := range texts {
		h.literal = append(h.literal, randomWords(text)...)
	}
	if len(texts) == 1 && h.named {
		h.literal = append(h.literal, secretsIn(template)...)
	}
	if h.shape == nil && h.literal == nil {
		return nil
	}
	h.seen.Store(&seen{secrets: h.literal})
	return h
}

// Add reads the value that is about to be sent, since a file may have changed.
func (h *HeaderUp) Add(r *Request) (Added, error) {
	known := h.seen.Load()
	if h.shape == nil {
		return Added{Secrets: known.secrets}, nil
	}
	values := r.Out.Header[h.name]
	if !slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(known.values, value) }) {
		return Added{Secrets: known.secrets}, nil
	}
	next := &seen{values: known.values, secrets: slices.Clone(h.literal)}
	for _, value := range values {
		next.values = withRecent(next.values, value)
	}
	for _, value := range slices.Concat(next.values, values) {
		next.secrets = append(next.secrets, h.secretsOf(value)...)
	}
	h.seen.Store(next)
	return Added{Secrets: next.secrets}, nil
}

func (h *HeaderUp) secretsOf(value string) (secrets []string) {
	match := h.shape.FindStringSubmatch(value)
	if match == nil {
		return secretsIn(value) // another header_up has changed it
	}
	for _, filled := range match[1:] {
		secrets = append(secrets, secretsIn(filled)...)
	}
	if h.whole && (secrets == nil || hasScheme(match[0], "Basic")) {
		secrets = append(secrets, secretsIn(match[0])...)
	}
	return secrets
}

var (
	scheme    = regexp.MustCompile(`^[A-Za-z][\w-]* +`)
	parameter = regexp.MustCompile(`([\w.-]+)="?([^",; =][^",; ]*)`)
)

func hasScheme(value, name string) bool {
	first, _, _ := strings.Cut(value, " ")
	return strings.EqualFold(first, name)
}

// secretsIn returns a credential without its scheme, and those parts of it that would do as well.
func secretsIn(value string) []string {
	value = strings.TrimSpace(value)
	bare := value[len(scheme.FindString(value)):]
	if len(bare) < scrub.MinLength {
		bare = value
	}
	secrets := []string{bare}
	for _, p := range parameter.FindAllStringSubmatch(bare, -1) {
		if secretName.MatchString(strings.ToLower(p[1])) || len(p[2]) >= 16 {
			secrets = append(secrets, p[2])
		}
	}
	pair := bare
	if decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(bare, "=")); err == nil && hasScheme(value, "Basic") {
		pair = string(decoded)
		secrets = append(secrets, pair)
	}
	if user, password, ok := strings.Cut(pair, ":"); ok && !strings.HasPrefix(password, "//") {
		// Some tools take the key as the user, with no password or a fixed one.
		if len(password) < scrub.MinLength || password == "x-oauth-basic" || password == "api_token" {
			password = user
		}
		secrets = append(append(secrets, password), randomWords(user)...)
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < scrub.MinLength })
	if len(secrets) == 0 {
		return nil
	}
	return secrets
}

func randomWords(text string) (words []string) {
	for _, word := range longWord.FindAllString(text, -1) {
		if strings.ContainsAny(word, "0123456789") && strings.ToLower(word) != strings.ToUpper(word) && !strings.HasPrefix(word, "//") {
			words = append(words, word)
		}
	}
	return words
}
