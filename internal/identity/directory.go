package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-proxy/countersign/internal/text"
)

// Directory is a checked [Config]. It is safe for concurrent use.
type Directory struct {
	config       Config
	tokens       tokenTable
	accounts     map[Role]map[string]*account // by folded name
	spellings    map[string]string            // of every name, by folded name
	certificates map[string]string            // agents, by certificate name
	issuers      []*jwtIssuer
	oidc         *relyingParty
	providers    map[string]*Admission // by source
	groups       []string              // all that the config names
	digest       string
}

type account struct {
	name, owner string
	groups      []string
	credentials []string
}

// New checks cfg, whose placeholders [Config.Expand] has filled. It does not
// use the network, so a provider that is down never stops a config from loading.
func New(cfg Config) (*Directory, error) {
	d := &Directory{
		config:       cfg,
		accounts:     map[Role]map[string]*account{},
		spellings:    map[string]string{},
		certificates: map[string]string{},
		providers:    map[string]*Admission{},
	}
	_, d.groups, _ = cfg.voters(nil)
	for _, c := range cfg.JWTIssuers {
		if err := d.addIssuer(c); err != nil {
			return nil, text.At(c.At, fmt.Errorf("jwt_issuer %q: %w", c.Name, err))
		}
	}
	for _, c := range cfg.Agents {
		if err := d.addAgent(c); err != nil {
			return nil, text.At(c.At, fmt.Errorf("agent %q: %w", c.Name, err))
		}
	}
	for _, list := range cfg.lists() {
		for _, c := range *list.accounts {
			if err := d.addPerson(list.role, c); err != nil {
				return nil, text.At(c.At, fmt.Errorf("%s %q: %w", list.role, c.Name, err))
			}
		}
	}
	if c := cfg.OIDC; c != nil {
		if err := d.addOIDC(c); err != nil {
			return nil, text.At(c.At, fmt.Errorf("oidc: %w", err))
		}
	}
	if c := cfg.ApproverFrom; c != nil {
		if err := d.addProvider(c); err != nil {
			return nil, text.At(c.At, fmt.Errorf("approver_from: %w", err))
		}
	}
	for _, c := range cfg.Agents {
		if err := d.checkOwner(c.Owner); err != nil {
			return nil, text.At(c.At, fmt.Errorf("agent %q: %w", c.Name, err))
		}
	}
	d.digest = cfg.digest()
	return d, nil
}

type accountList struct {
	role     Role
	accounts *[]Account
}

func (c *Config) lists() []accountList {
	return []accountList{{Approver, &c.Approvers}, {Auditor, &c.Auditors}, {Operator, &c.Operators}, {Delegate, &c.Delegates}}
}

func (d *Directory) addAgent(c AgentConfig) error {
	a, err := d.addAccount(Agent, Account{Name: c.Name, Tokens: c.Tokens})
	if err != nil {
		return err
	}
	if c.Owner != "" {
		if err := checkName(c.Owner); err != nil {
			return fmt.Errorf("owner: %w", err)
		}
		if a.owner != "" && fold(a.owner) != fold(c.Owner) {
			return fmt.Errorf("it already has the owner %q", a.owner)
		}
		a.owner = c.Owner
	}
	for _, name := range c.Certificates {
		if name == "" || name == commonName {
			return errors.New("a certificate name is empty")
		}
		if other, taken := d.certificates[name]; taken && other != c.Name {
			return fmt.Errorf("the certificate %q also signs in as %q", name, other)
		}
		d.certificates[name] = c.Name
	}
	for _, jwt := range c.JWTs {
		if err := d.addSubject(c.Name, jwt); err != nil {
			return err
		}
	}
	return nil
}

// checkOwner needs every name to have been added.
func (d *Directory) checkOwner(owner string) error {
	known := func(name string) bool { return d.spellings[fold(name)] != "" }
	switch {
	case d.account(Agent, owner) != nil:
		return fmt.Errorf("its owner %q is an agent, and must be a person", owner)
	case !known(owner) && (listsAny(owner, known) || listsAddresses(owner)):
		return fmt.Errorf("%q would be one person's name: an agent has one owner", owner)
	}
	return nil
}

func (d *Directory) addPerson(role Role, c Account) error {
	switch {
	case len(c.Tokens) == 0:
		return errors.New("it needs a token")
	case len(c.Groups) > 0 && role != Approver && role != Delegate:
		return errors.New("only approvers and delegates have groups")
	}
	_, err := d.addAccount(role, c)
	return err
}

// addAccount joins entries of the same name and role.
func (d *Directory) addAccount(role Role, c Account) (*account, error) {
	if err := d.claimName(role, c.Name, c.Groups); err != nil {
		return nil, err
	}
	if spelling := d.spellings[fold(c.Name)]; spelling != c.Name {
		return nil, fmt.Errorf("the name differs only in case from %q", spelling)
	}
	a := d.account(role, c.Name)
	if a == nil {
		a = &account{name: c.Name}
		if d.accounts[role] == nil {
			d.accounts[role] = map[string]*account{}
		}
		d.accounts[role][fold(c.Name)] = a
	}
	a.groups = union(a.groups, c.Groups)
	for _, token := range c.Tokens {
		sum, err := parseToken(token)
		if err != nil {
			return nil, err
		}
		if slices.Contains(d.groups, token) {
			return nil, errors.New("its token is the name of a group: give it a token, or set the variable that should hold one")
		}
		if other, taken := d.tokens.find(sum); taken && (other.Name != c.Name || other.Role != role) {
			return nil, fmt.Errorf("it has the same token as %s %q: give each its own", other.Role, other.Name)
		}
		who := Principal{Name: c.Name, Role: role, Source: SourceToken, Credential: credentialID(sum)}
		d.tokens.add(sum, who)
		a.credentials = append(a.credentials, who.Credential)
	}
	return a, nil
}

// claimName records a name's spelling. Agents are added first, so this sees
// every attempt to give one of them another role.
func (d *Directory) claimName(role Role, name string, groups []string) error {
	if err := checkName(name); err != nil {
		return err
	}
	for _, group := range groups {
		if err := checkName(group); err != nil {
			return fmt.Errorf("group: %w", err)
		}
		// A group's name is shown to people, so a token must not become one by mistake.
		if isPlaceholder(group) || strings.HasPrefix(group, tokenPrefix) || strings.HasPrefix(group, digestPrefix) {
			return errors.New("what follows the token is groups, and one of them looks like a token: repeat the line for a second token")
		}
	}
	if role != Agent && d.account(Agent, name) != nil {
		return fmt.Errorf("%q is also an agent's name, and an agent can hold no other role", name)
	}
	d.spellings[fold(name)] = cmp.Or(d.spellings[fold(name)], name)
	return nil
}

func (d *Directory) account(role Role, name string) *account { return d.accounts[role][fold(name)] }

// spell gives a name from outside the config its one spelling.
func (d *Directory) spell(name string) string { return cmp.Or(d.spellings[fold(name)], fold(name)) }

// fold lowers ASCII letters only. Unicode's folding would let a provider's user
// whose name has a Kelvin sign pass for one whose name has a K.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}

func checkName(name string) error {
	hidden := func(r rune) bool { return !unicode.IsPrint(r) }
	if name == "" || len(name) > 200 || !utf8.ValidString(name) || strings.ContainsFunc(name, hidden) || strings.TrimSpace(name) != name {
		return errors.New("a name must be 1 to 200 printable characters, with no space at either end")
	}
	return nil
}

// listsAny reports whether text is a list with commas that has a known item. A
// comma alone proves nothing, since an LDAP name has several.
func listsAny(text string, known func(string) bool) bool {
	return strings.Contains(text, ",") && slices.ContainsFunc(splitCommas(text), known)
}

func listsAddresses(text string) bool {
	return strings.Contains(text, ",") && strings.Count(text, "@") > 1
}

func splitCommas(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
