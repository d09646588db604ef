package console

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// maxPreview bounds the arguments that are read for one row of a list.
const maxPreview = 64 << 10

// Preview adds to a listed call its twin and, for those who decide, its
// arguments, unless they are large. It is not recorded as shown, so nothing may
// be decided on a preview.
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

// Export writes a signed range of the log.
func (s *Service) Export(ctx context.Context, who identity.Principal, w io.Writer, r store.Range) error {
	if err := require(who, readers); err != nil {
		return err
	}
	return s.Store.Export(ctx, w, r)
}

// Receipt writes the events of one call, with proofs that the log holds them.
func (s *Service) Receipt(who identity.Principal, w io.Writer, ref string) error {
	if err := require(who, readers); err != nil {
		return err
	}
	return s.Store.Receipt(w, ref)
}

// Check exports a range of the log and checks it with the log's own key.
func (s *Service) Check(ctx context.Context, who identity.Principal, r store.Range) (*evidence.Report, error) {
	public, err := s.Store.PublicKey()
	if err != nil {
		return nil, err
	}
	keys, err := evidence.ReadKeys(strings.NewReader(public))
	if err != nil {
		return nil, err
	}
	export, w := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := s.Export(ctx, who, w, r)
		exported <- err
		w.CloseWithError(err)
	}()
	report, err := evidence.Check(export, evidence.Options{Keys: keys})
	export.Close()
	if failed := <-exported; failed != nil && !errors.Is(failed, io.ErrClosedPipe) {
		return nil, failed
	}
	return report, err
}
