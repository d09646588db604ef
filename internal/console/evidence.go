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

// Check exports a range of the log and checks it with the log's own key.
func (s *Service) Check(ctx context.Context, r store.Range) (*evidence.Report, error) {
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
		err := s.Store.Export(ctx, w, r)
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

func (a *API) key(w http.ResponseWriter, r *http.Request) {
	if err := a.Download(w, r, contentType("text/plain; charset=utf-8"), a.Key); err != nil {
		a.Problem(err).Write(w)
	}
}

func (a *API) export(r *request) error {
	span, ref, err := parseExport(r.URL.RawQuery)
	if err != nil {
		return err
	}
	return a.Download(r.w, r.Request, contentType("application/x-ndjson"), func(w io.Writer) error {
		if ref != "" {
			return a.Store.Receipt(w, ref)
		}
		return a.Store.Export(r.Context(), w, span)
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
			if text == "" || len(query) > 1 {
				return r, "", badRequest("call takes the ref of a call, and no other parameter.")
			}
		case numbers[name] != nil:
			n, err := strconv.ParseUint(text, 10, 63)
			if err != nil || name == "limit" && n == 0 {
				return r, "", badRequest("%s must be a whole number, and a limit at least 1.", name)
			}
			*numbers[name] = int64(min(n, 1<<62))
		case times[name] != nil:
			*times[name], err = parseTime(name, text)
			if err != nil {
				return r, "", err
			}
		default:
			return r, "", badRequest("%.40q is not a parameter of this route, which takes from, to, since, until and limit, or call.", name)
		}
	}
	if query.Has("to") {
		r.Before++
	}
	return r, query.Get("call"), nil
}
