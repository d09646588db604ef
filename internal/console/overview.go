package console

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// maxPreview bounds the arguments that are read for one row of a list.
const maxPreview = 64 << 10

// Preview adds to a listed call its twin and, for those who decide, its
// arguments and whether they are barred, unless they are large. It is not
// recorded as shown, so nothing may be decided on a preview.
func (s *Service) Preview(who identity.Principal, c *api.Call) (large bool, err error) {
	if err := require(who, readers); err != nil {
		return false, err
	}
	stored, err := s.Store.Call(c.Ref)
	if err == nil {
		err = s.addTwin(c, stored)
	}
	if err != nil || !slices.Contains(deciders, who.Role) {
		return false, err
	}
	args, err := s.Store.Arguments(c.Ref, maxPreview)
	if large = errors.Is(err, store.ErrTooLarge); large || errors.Is(err, store.ErrNotFound) {
		return large, nil
	} else if err == nil {
		addArguments(c, args)
		c.Barred = s.whyBarred(stored, args, true)
	}
	return false, err
}

// Timeline returns the events of one call.
func (s *Service) Timeline(who identity.Principal, ref string) ([]evidence.Event, error) {
	if err := require(who, readers); err != nil {
		return nil, err
	}
	return s.Store.Timeline(ref)
}

// Pending returns how many calls are pending, by agent.
func (s *Service) Pending(who identity.Principal) (map[string]int, error) {
	if err := require(who, readers); err != nil {
		return nil, err
	}
	return s.Store.Pending()
}

// Activity counts calls and refusals from since until until.
func (s *Service) Activity(ctx context.Context, who identity.Principal, since, until time.Time) (store.Activity, error) {
	if err := require(who, readers); err != nil {
		return store.Activity{}, err
	}
	return s.Store.Activity(ctx, since, until)
}
