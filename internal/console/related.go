package console

import (
	"cmp"
	"errors"
	"slices"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/internal/text/wording"
	"github.com/countersign-proxy/countersign/store"
)

const (
	maxCompared   = 1 << 20         // bytes of one call's arguments, also once decoded
	maxRelated    = 8               // that are listed, and that one decision can end
	maxUncompared = 2               // of those, with nothing known but the address
	comparedInAll = 4 * maxCompared // bytes of other calls' arguments that are read for one call
)

// addRelated lists the call's duplicate and, if who could decide the call, its neighbours
// that are much like it. They are at the call's gate, so who may see them too. As with a
// preview, none of them is recorded as shown, and none can be approved on what this gives.
func (s *Service) addRelated(out *api.Call, who identity.Principal, c, duplicate *approval.Call) error {
	if duplicate != nil {
		out.Related = append(out.Related, related(duplicate, api.Identical, nil))
	}
	if !c.State.Unspent() || !slices.Contains(deciders, who.Role) {
		return nil
	}
	neighbours, more, err := s.Store.Neighbours(c, maxCompared, comparedInAll)
	if err != nil || len(neighbours) == 0 {
		return err
	}
	args, err := s.keptArguments(c.Ref, maxCompared)
	if err != nil && !errors.Is(err, store.ErrTooLarge) {
		return err
	}
	var view *wording.View
	var this *wording.Values
	if args != nil && args.Binding.Digest() == c.Current.Binding {
		view = wording.Read(s.attached(c, args))
		this = view.Values()
	}
	var uncompared []store.Neighbour
	for _, n := range neighbours {
		if duplicate != nil && n.Ref == duplicate.Ref {
			continue
		}
		var other *wording.Values
		if this != nil && n.Arguments != nil {
			other = view.Beside(s.attached(n.Call, n.Arguments)).Values()
		}
		switch match, differences := matchOf(c, n.Call, this, other); match {
		case "":
		case api.Uncompared:
			uncompared = append(uncompared, n)
		default:
			out.Related = append(out.Related, related(n.Call, match, differences))
		}
	}
	slices.SortStableFunc(out.Related, byWeight)
	out.RelatedPartial = more || len(out.Related) > maxRelated
	out.Related = out.Related[:min(len(out.Related), maxRelated)]
	named := worthNaming(c, uncompared, min(maxUncompared, maxRelated-len(out.Related)))
	out.Related, out.Uncompared = append(out.Related, named...), len(uncompared)-len(named)
	return nil
}

// attached returns just the request of a call, for comparing.
func (s *Service) attached(c *approval.Call, args *store.Arguments) *api.Call {
	out := new(api.Call)
	s.Attach(out, c, args, maxCompared)
	return out
}

// matchOf says how another call matches c, or nothing if it is known to be unlike it.
// If either side is nil, it has only the digests that every call keeps.
func matchOf(c, other *approval.Call, this, that *wording.Values) (match string, differences []api.Difference) {
	compared, slight := this != nil && that != nil, false
	if compared {
		differences, slight = this.Compare(that)
	}
	alike := func(likeness approval.Digest) bool { return c.Likeness != approval.Digest{} && c.Likeness == likeness }
	switch {
	case c.Current.Binding == other.Current.Binding:
		return api.Identical, nil
	case slight && len(differences) == 0, !compared && alike(other.Likeness):
		return api.Equivalent, nil
	case c.Current.Binding == other.Proposed.Binding, other.Revision > 1 && alike(other.ProposedLikeness):
		return api.Unedited, differences
	case slight:
		return api.Similar, differences
	case compared:
		return "", nil
	case c.Current.SHA256 == other.Current.SHA256 && sameAddress(c, other) && !slices.Contains(emptyBodies, c.Current.SHA256):
		return api.SameBody, nil
	}
	return api.Uncompared, nil
}

var emptyBodies = []approval.Digest{approval.Sum(nil), approval.Sum([]byte("{}"))}

func sameAddress(a, b *approval.Call) bool { return a.Method == b.Method && a.Path == b.Path }

// worthNaming picks, of calls that could not be compared, the latest that an agent may be
// trying again. To name each that simply ran would put a warning on every routine call.
func worthNaming(c *approval.Call, uncompared []store.Neighbour, most int) (named []api.Related) {
	slices.SortFunc(uncompared, func(a, b store.Neighbour) int { return b.EndedAt.Compare(a.EndedAt) })
	for _, n := range uncompared {
		if (n.State == approval.Rejected || n.State == approval.Unknown) && sameAddress(c, n.Call) && len(named) < most {
			named = append(named, related(n.Call, api.Uncompared, nil))
		}
	}
	return named
}

// byWeight puts first what could make the call run twice, and within that the closest and newest.
func byWeight(a, b api.Related) int {
	weight := func(r api.Related) int {
		switch state := approval.State(r.State); {
		case state.Started():
			return 0
		case state == approval.Approved:
			return 1
		case state == approval.Pending:
			return 3
		}
		return 2
	}
	return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(len(a.Differences), len(b.Differences)), cmp.Compare(b.Ref, a.Ref))
}

func related(c *approval.Call, match string, differences []api.Difference) api.Related {
	r := api.Related{
		Ref: c.Ref, State: string(c.State), Binding: c.Current.Binding.String(), CreatedAt: c.OpenedAt,
		Match: match, Differences: differences,
	}
	if c.State.Started() {
		r.StartedAt = c.StartedAt
	}
	if c.State == approval.Responded {
		r.Status = c.Outcome.Status
	}
	if c.State == c.Stop.State {
		r.By, r.Reason = c.Stop.Name, c.Stop.Reason
	}
	return r
}

// addChanged names the fields that an edit changed, if who may have the arguments.
func (s *Service) addChanged(out *api.Call, who identity.Principal, c *approval.Call) error {
	if c.Revision == 1 || !slices.Contains(deciders, who.Role) {
		return nil
	}
	args, err := s.keptArguments(c.Ref, 2*maxCompared)
	if args != nil && args.Proposed != nil && args.Binding.Digest() == c.Current.Binding {
		out.Changed = wording.Read(s.attached(c, args)).Changed()
	}
	if errors.Is(err, store.ErrTooLarge) {
		return nil
	}
	return err
}
