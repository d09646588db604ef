package console

import (
	"context"
	"errors"
	"io"
	"math"
	"net/url"
	"slices"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// Key writes the log's public key, on one line.
func (s *Service) Key(w io.Writer) error {
	key, err := s.Store.PublicKey()
	if err == nil {
		_, err = io.WriteString(w, key+"\n")
	}
	return err
}

// Receipt writes the events of one call, with their proofs.
func (s *Service) Receipt(who identity.Principal, w io.Writer, ref string) error {
	if err := s.requireVisible(who, ref); err != nil {
		return err
	}
	return s.Store.Receipt(w, ref)
}

// Export writes a range of the log.
func (s *Service) Export(ctx context.Context, who identity.Principal, w io.Writer, r store.Range) error {
	if err := s.requireWholeLog(who); err != nil {
		return err
	}
	return s.Store.Export(ctx, w, r)
}

// Check exports a range of the log and checks it with the log's own key.
func (s *Service) Check(ctx context.Context, who identity.Principal, r store.Range) (*evidence.Report, error) {
	public, err := s.Store.PublicKey()
	if err != nil {
		return nil, err
	}
	keys, err := evidence.NewKeys(public)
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

func (a *API) export(r *request) error {
	span, ref, err := parseExport(r.URL.RawQuery)
	if err != nil {
		return err
	}
	return a.Download(r.w, r.Request, contentType("application/x-ndjson"), func(w io.Writer) error {
		if ref != "" {
			return a.Receipt(r.who, w, ref)
		}
		return a.Export(r.Context(), r.who, w, span)
	})
}

// parseExport is strict: a misspelt bound, if ignored, would export the whole log.
func parseExport(rawQuery string) (r store.Range, ref string, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return r, "", badRequest("The query is malformed.")
	}
	for name, values := range query {
		switch {
		case !slices.Contains([]string{"from", "to", "since", "until", "limit", "call"}, name):
			return r, "", badRequest("%.40q is not a parameter of this route, which takes from, to, since, until and limit, or call.", name)
		case len(values) > 1 || values[0] == "":
			return r, "", badRequest("%s must have one value.", name)
		case name == "call" && len(query) > 1:
			return r, "", badRequest("call takes the ref of a call, and no other parameter.")
		}
	}
	q := params{Values: query}
	count := func(name string, least int64) int64 { return min(q.number(name, least, math.MaxInt64), 1<<62) } // no sum overflows
	r = store.Range{From: count("from", 0), Limit: count("limit", 1), Since: q.time("since"), Until: q.time("until")}
	if q.Has("to") {
		r.Before = count("to", 0) + 1
	}
	return r, q.Get("call"), q.err
}
