package console

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// Export writes a range of the log, signed.
func (s *Service) Export(ctx context.Context, who identity.Principal, w io.Writer, r store.Range) error {
	if err := require(who, readers); err != nil {
		return err
	}
	return evidenceProblem(s.Store.Export(ctx, w, r))
}

// Receipt writes the events of one call, with proofs that the log holds them.
func (s *Service) Receipt(who identity.Principal, w io.Writer, ref string) error {
	if err := require(who, readers); err != nil {
		return err
	}
	return evidenceProblem(s.Store.Receipt(w, ref))
}

// Key writes the log's public key, on one line.
func (s *Service) Key(w io.Writer) error {
	key, err := s.Store.PublicKey()
	if err == nil {
		_, err = io.WriteString(w, key+"\n")
	}
	return err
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

// RotateKey hands the log over to a new signing key.
func (s *Service) RotateKey(who identity.Principal, _ struct{}) (api.Rotation, error) {
	if err := require(who, operators); err != nil {
		return api.Rotation{}, err
	}
	r, err := s.Store.RotateKey(person(who))
	return api.Rotation{Key: r.Current, PreviousKey: r.Previous, Seq: r.Seq}, evidenceProblem(err)
}

func evidenceProblem(err error) error {
	switch {
	case errors.Is(err, store.ErrRange):
		return refusal(http.StatusConflict, "no_such_range", "There is %s.", err)
	case errors.Is(err, store.ErrStaleKey):
		return refusal(http.StatusServiceUnavailable, "stale_key",
			"This node does not hold the log's current key. Copy log.key to it from the node that rotated the key.")
	}
	return err
}

func (a *API) evidenceRoutes() {
	a.route("GET /evidence", a.export)
	a.route("POST /key/rotate", post(a.RotateKey))
	// A stranger needs the key, so it takes no sign-in.
	a.openRoute("GET /key", func(w http.ResponseWriter, r *http.Request) {
		if err := a.Download(w, r, contentType("text/plain; charset=utf-8"), a.Key); err != nil {
			a.Problem(err).Write(w)
		}
	})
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
	numbers := map[string]*int64{"from": &r.From, "to": &r.Before, "limit": &r.Limit}
	times := map[string]*time.Time{"since": &r.Since, "until": &r.Until}
	for name, values := range query {
		switch text := values[0]; {
		case len(values) > 1:
			return r, "", badRequest("%.40q is given twice.", name)
		case name == "call":
			if ref = text; ref == "" || len(query) > 1 {
				return r, "", badRequest("call takes the ref of a call, and no other parameter.")
			}
		case numbers[name] != nil:
			n, err := strconv.ParseUint(text, 10, 63)
			if err != nil || name == "limit" && n == 0 {
				return r, "", badRequest("%s must be a whole number, and a limit at least 1.", name)
			}
			*numbers[name] = int64(min(n, 1<<62))
		case times[name] != nil:
			if *times[name], err = parseTime(name, text); err != nil {
				return r, "", err
			}
		default:
			return r, "", badRequest("%.40q is not a parameter of this route, which takes from, to, since, until and limit, or call.", name)
		}
	}
	if query.Has("to") {
		r.Before++
	}
	return r, ref, nil
}
