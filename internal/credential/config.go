package credential

// Config is how a gate proves itself to its tool. Set one field.
type Config struct {
	// A key with which each request is signed for AWS.
	AWS *AWS `json:"aws,omitempty"`

	// An OAuth 2 client, whose token the gate fetches and refreshes.
	OAuth2 *OAuth2 `json:"oauth2,omitempty"`
}

// Kind is one of Config's fields.
type Kind interface {
	// Check reads no placeholder, so a config can be checked far from its secrets.
	Check() error
	Headers() []string
	Source(expand func(string) string) (Source, error)
}

// Kind returns nil unless exactly one field is set. c may be nil.
func (c *Config) Kind() Kind {
	switch {
	case c == nil, (c.AWS == nil) == (c.OAuth2 == nil):
		return nil
	case c.AWS != nil:
		return c.AWS
	}
	return c.OAuth2
}

// Headers returns the headers that the credential writes. c may be nil.
func (c *Config) Headers() []string {
	if c.Kind() == nil {
		return nil
	}
	return c.Kind().Headers()
}
