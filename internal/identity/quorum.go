package identity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CheckQuorum is [Config.CheckQuorum].
func (d *Directory) CheckQuorum(approvals int, from []string, notOwner bool) error {
	return d.config.CheckQuorum(approvals, from, notOwner)
}

// CheckQuorum returns an error if no set of votes could ever meet a requirement.
// It needs no secrets.
func (c Config) CheckQuorum(approvals int, from []string, notOwner bool) error {
	return c.Within(nil).CheckQuorum(approvals, from, notOwner)
}

// Voters is the people whose votes count at one gate.
type Voters struct {
	config Config
	within []string
}

// Within is [Config.Within].
func (d *Directory) Within(groups []string) Voters { return d.config.Within(groups) }

// Within returns the voters who are in one of these groups or, given none, all of them.
func (c Config) Within(groups []string) Voters { return Voters{c, groups} }

// CheckQuorum is [Config.CheckQuorum] for these voters alone.
func (v Voters) CheckQuorum(approvals int, from []string, notOwner bool) error {
	c := v.config
	voters, groups, unbounded := c.voters(from)
	inside, _, open := c.voters(v.within)
	maps.DeleteFunc(voters, func(name string, _ bool) bool { return !inside[name] })
	unbounded = unbounded && open
	if err := checkGroups(slices.Concat(v.within, from), groups); err != nil {
		return err
	}
	most, qualifier := len(voters), ""
	if notOwner {
		owners := map[string]string{}
		for _, agent := range c.Agents {
			if owners[agent.Name] == "" {
				owners[agent.Name] = lowerASCII(agent.Owner)
			}
		}
		all := slices.Collect(maps.Values(owners))
		if !slices.ContainsFunc(all, func(owner string) bool { return owner != "" }) {
			return errors.New("not_owner would do nothing, because no agent has an owner")
		}
		if !slices.ContainsFunc(all, func(owner string) bool { return !voters[owner] }) {
			most, qualifier = most-1, " besides the agent's owner"
		}
	}
	if approvals > most && !unbounded {
		if len(v.within) > 0 {
			qualifier = " among the gate's approvers" + qualifier
		}
		if len(from) > 0 {
			qualifier = " from " + strings.Join(from, " or ") + qualifier
		}
		return fmt.Errorf("the quorum can never be met: it needs %d, and %d can approve%s", approvals, most, qualifier)
	}
	return nil
}

// checkGroups returns an error unless each group in from is among those that the config has.
func checkGroups(from, groups []string) error {
	for _, group := range groups {
		if !slices.Contains(from, group) && listsAny(group, func(item string) bool { return slices.Contains(from, item) }) {
			return fmt.Errorf("%q is one group: divide a person's groups with spaces, and give each allow_group a line of its own", group)
		}
	}
	for _, group := range from {
		switch {
		case len(groups) == 0:
			return fmt.Errorf("unknown group %q: no approver is in any group", group)
		case !slices.Contains(groups, group):
			return fmt.Errorf("unknown group %q: the groups are %s", group, strings.Join(groups, ", "))
		}
	}
	return nil
}

// voters returns the names whose votes count if a rule asks for the groups in
// from, and all the groups in c. If allow_group can add voters, unbounded is true.
func (c Config) voters(from []string) (voters map[string]bool, groups []string, unbounded bool) {
	voters = map[string]bool{}
	counts := func(in ...string) bool {
		groups = union(groups, in)
		return len(from) == 0 || slices.ContainsFunc(in, func(group string) bool { return slices.Contains(from, group) })
	}
	for _, a := range c.Approvers {
		if counts(a.Groups...) {
			voters[lowerASCII(a.Name)] = true
		}
	}
	for _, a := range c.Delegates {
		if counts(a.Groups...) {
			voters["\x00"+a.Name] = true // no person has such a name
		}
	}
	for _, a := range c.admissions() {
		claimable := false
		for _, group := range a.Groups {
			claimable = counts(group.name()) || claimable
		}
		unbounded = unbounded || claimable && a.open()
		for _, member := range a.Allow {
			if counts(member.Groups...) || claimable {
				voters[lowerASCII(member.Name)] = true
			}
		}
	}
	return voters, groups, unbounded
}

// admissions returns who may approve through each provider, by its Principal.Source.
func (c Config) admissions() map[string]*Admission {
	all := map[string]*Admission{}
	if c.OIDC != nil {
		all[SourceOIDC+":"+c.OIDC.Issuer] = &c.OIDC.Admission
	}
	if c.ApproverFrom != nil {
		all[SourceProvider] = &c.ApproverFrom.Admission
	}
	return all
}
