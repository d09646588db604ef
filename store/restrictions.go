package store

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// Restrictions gives, by the name of a gate, the groups that may see its calls. The
// store only keeps them, for as long as the calls: also once the gate has been removed.
type Restrictions map[string][]string

var restrictionsRecord = Record{Kind: ".restrictions"}

// Restrictions returns what [Store.Restrict] has stored.
func (s *Store) Restrictions() (Restrictions, error) {
	stored, err := s.Get(restrictionsRecord)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	return parseRestrictions(stored)
}

// Restrict changes the restrictions atomically, and commits nothing if they stay the
// same. Change may run twice, once on the store's writer, as a [Transition] does.
func (s *Store) Restrict(change func(Restrictions)) error {
	was, err := s.Restrictions()
	if err != nil {
		return err
	}
	trial := maps.Clone(was)
	change(trial)
	if maps.EqualFunc(was, trial, slices.Equal) {
		return nil
	}
	return s.Swap(restrictionsRecord, 0, func(stored []byte) ([]byte, error) {
		r, err := parseRestrictions(stored)
		if err != nil {
			return nil, err
		}
		change(r)
		return json.Marshal(r)
	})
}

func parseRestrictions(stored []byte) (Restrictions, error) {
	r := Restrictions{}
	if stored == nil {
		return r, nil
	}
	err := json.Unmarshal(stored, &r)
	return r, err
}
