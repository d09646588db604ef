package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ProviderAgent accepts the name that a gate's agent_from gave. If the config
// has an allow_group, the name must be a listed agent's: any other might be an
// approver's, and no name may hold both roles.
func (d *Directory) ProviderAgent(name string) (Principal, error) {
	if name == "" {
		return Principal{}, ErrNoCredential
	}
	if err := checkName(name); err != nil {
		return Principal{}, fmt.Errorf("%w: %w", ErrBadCredential, err)
	}
	if a := d.account(Agent, name); a != nil {
		return Principal{Name: a.name, Role: Agent, Source: SourceProvider}, nil
	}
	if _, taken := d.spellings[lowerASCII(name)]; taken {
		return Principal{}, fmt.Errorf("%w: %q has another role, so it can't be an agent", ErrForbidden, name)
	}
	for _, admission := range d.providers {
		if admission.open() {
			return Principal{}, fmt.Errorf("%w: %q is not a listed agent, and with allow_group every agent must be listed", ErrForbidden, name)
		}
	}
	return Principal{Name: name, Role: Agent, Source: SourceProvider}, nil
}

// ProviderPerson signs in an approver through approver_from. The function
// resolve gives a placeholder's value for the request, or "" if it has none.
func (d *Directory) ProviderPerson(resolve func(placeholder string) string) (Principal, error) {
	c := d.config.ApproverFrom
	if c == nil {
		return Principal{}, ErrNoCredential
	}
	name := resolve(c.Name)
	if name == "" {
		return Principal{}, ErrNoCredential
	}
	return d.admit(SourceProvider, name, splitCommas(resolve(c.GroupsFrom)))
}

func (d *Directory) addProvider(c *ProviderConfig) error {
	switch {
	case !isPlaceholder(c.Name) || c.GroupsFrom != "" && !isPlaceholder(c.GroupsFrom):
		return errors.New("it takes a placeholder, such as {http.auth.user.id}")
	case len(c.Groups) > 0 && c.GroupsFrom == "":
		return errors.New("group and allow_group need groups_from")
	}
	return d.addAdmission(SourceProvider, &c.Admission)
}

func (d *Directory) addAdmission(source string, a *Admission) error {
	if len(a.Allow) == 0 && !a.open() {
		return errors.New("say who may approve, with allow NAME or allow_group GROUP")
	}
	for _, member := range a.Allow {
		if strings.Contains(member.Name, "*") {
			return fmt.Errorf("allow %q: there are no wildcards: name each person, or use allow_group", member.Name)
		}
		if listsAddresses(member.Name) || strings.HasSuffix(member.Name, ",") {
			return fmt.Errorf("allow %q: give each person a line of their own", member.Name)
		}
		if err := d.claimName(Approver, member.Name, member.Groups); err != nil {
			return fmt.Errorf("allow %q: %w", member.Name, err)
		}
	}
	for _, group := range a.Groups {
		// groups_from divides claims at commas, so none of its claims holds one.
		if strings.HasSuffix(group.Claim, ",") || source == SourceProvider && strings.Contains(group.Claim, ",") {
			return fmt.Errorf("group %q: give each group a line of its own", group.Claim)
		}
		if err := cmp.Or(checkName(group.Claim), checkName(group.name())); err != nil {
			return fmt.Errorf("group %q: %w", group.Claim, err)
		}
	}
	return nil
}

// admit returns the approver with the name and claims that a provider gave, if the config allows them.
func (d *Directory) admit(source, name string, claims []string) (Principal, error) {
	if err := checkName(name); err != nil {
		return Principal{}, fmt.Errorf("%w: %w", ErrBadCredential, err)
	}
	if d.account(Agent, name) != nil {
		return Principal{}, fmt.Errorf("%w: %q is an agent's name", ErrForbidden, name)
	}
	who, allowed := Principal{Name: d.spell(name), Role: Approver, Source: source}, false
	if a := d.providers[source]; a != nil {
		for _, member := range a.Allow {
			if lowerASCII(member.Name) == lowerASCII(name) {
				allowed = true
				who.Groups = union(who.Groups, member.Groups)
			}
		}
		for _, group := range a.Groups {
			if slices.Contains(claims, group.Claim) {
				allowed = allowed || group.Allow
				who.Groups = union(who.Groups, []string{group.name()})
				who.Claims = union(who.Claims, []string{group.Claim})
			}
		}
	}
	if !allowed {
		return Principal{}, fmt.Errorf("%w: %q is not among the people who may approve", ErrForbidden, name)
	}
	return who, nil
}

// open reports whether an allow_group admits people whom the config does not name.
func (a *Admission) open() bool {
	return slices.ContainsFunc(a.Groups, func(g ClaimedGroup) bool { return g.Allow })
}

func (g ClaimedGroup) name() string { return cmp.Or(g.As, g.Claim) }
