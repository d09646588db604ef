package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/call"
	"github.com/countersign-proxy/countersign/internal/identity"
	"github.com/countersign-proxy/countersign/store"
)

// API serves the routes under [api.Prefix].
type API struct {
	*Service
	resolve     func(r *http.Request, placeholder string) string
	mux         *http.ServeMux
	patterns    []string // of every route, which a test compares with openapi.json
	crossOrigin http.CrossOriginProtection
}

// NewAPI returns the JSON API. Resolve gives a placeholder's value for a
// request, for approvers who sign in through a Caddy provider.
func NewAPI(s *Service, resolve func(r *http.Request, placeholder string) string) *API {
	a := &API{Service: s, resolve: resolve, mux: http.NewServeMux()}
	a.route("GET /calls", reply(a.calls))
	a.route("GET /calls/{ref}", reply(func(r *request) (api.Call, error) { return s.Call(r.who, r.PathValue("ref")) }))
	a.route("POST /calls/{ref}/decision", onCall(s.Decide))
	a.route("POST /calls/{ref}/revoke", onCall(s.Revoke))
	a.route("POST /calls/{ref}/note", onCall(s.Note))
	a.route("POST /approvals", post(s.Advance))
	a.route("GET /freezes", reply(func(r *request) (api.FreezeList, error) { return s.Freezes(), nil }))
	a.route("POST /freeze", post(s.Freeze))
	a.route("POST /unfreeze", post(s.Unfreeze))
	a.route("POST /sign-in-links", post(s.SignInLink))
	a.route("GET /evidence", a.export)
	a.route("GET /nodes", reply(a.nodes))
	a.route("POST /nodes/{id}/enforce", operatorOnly(reply(a.enforce)))
	a.route("POST /key/rotate", operatorOnly(post(a.rotateKey)))
	a.route("GET /backup", operatorOnly(a.backup))
	a.route("GET /prune", operatorOnly(reply(a.prunable)))
	a.route("POST /prune", operatorOnly(reply(a.prune)))
	a.openRoute("GET /key", a.key) // a stranger needs it to check an export
	a.openRoute("GET /openapi.json", serveDescription)
	a.route("/", a.noRoute)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// request is one use of a route by someone who has signed in.
type request struct {
	*http.Request
	w     http.ResponseWriter
	who   identity.Principal
	limit int64 // of the body
}

// A handler that returns an error must not have begun its answer.
type handler func(*request) error

// openRoute adds a route that anyone may use. Its pattern leaves out the prefix.
func (a *API) openRoute(pattern string, h http.HandlerFunc) {
	pattern = strings.Replace(pattern, "/", api.Prefix+"/", 1)
	a.patterns = append(a.patterns, pattern)
	a.mux.Handle(pattern, h)
}

// route adds a route that needs a sign-in.
func (a *API) route(pattern string, h handler) {
	a.openRoute(pattern, func(w http.ResponseWriter, r *http.Request) {
		who, err := a.signIn(w, r)
		if err == nil {
			err = RequireReader(who)
		}
		if err == nil {
			err = h(&request{Request: r, w: w, who: who, limit: a.bodyLimit()})
		}
		if err == nil {
			return
		}
		api.DeclineBody(w, r)
		p := a.Problem(err)
		if p.Status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Bearer realm="countersign"`)
		}
		p.Write(w)
	})
}

func operatorOnly(h handler) handler {
	return func(r *request) error {
		if err := require(r.who, operators); err != nil {
			return err
		}
		return h(r)
	}
}

func (a *API) signIn(w http.ResponseWriter, r *http.Request) (identity.Principal, error) {
	people := a.Config().People
	who, err := people.Person(r)
	if errors.Is(err, identity.ErrNoCredential) {
		// A browser attaches a provider's credential even to another site's requests.
		if a.crossOrigin.Check(r) != nil {
			return who, refusal(http.StatusForbidden, "forbidden", "A page on another site can't use the console.")
		}
		return people.ProviderPerson(func(placeholder string) string { return a.resolve(r, placeholder) })
	}
	if errors.Is(err, identity.ErrForbidden) && r.Method == http.MethodPost {
		a.recordIntruder(r)
	}
	// The limit applies only to wrong tokens, so nobody can lock out a valid one.
	if errors.Is(err, identity.ErrBadCredential) {
		client := ClientAddress(r, a.resolve)
		if limit := a.CountFailures(w, apiFailures, client, +1); errors.Is(limit, ErrTooManyFailures) {
			return who, limit
		} else if limit == nil { // log only what was counted, so that the log is bounded too
			a.Log.Warn("a sign-in failed", "client", client, "route", r.Pattern, "error", err)
		}
	}
	return who, err
}

// recordIntruder leaves evidence that an agent tried to act as a person.
func (a *API) recordIntruder(r *http.Request) {
	if agent, err := a.Config().People.Agent(r); err == nil {
		a.Store.Refuse(evidence.Event{Agent: agent.Name, Code: "forbidden"})
	}
}

func (a *API) noRoute(r *request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		other := r.Clone(r.Context())
		other.Method = method
		if _, pattern := a.mux.Handler(other); strings.HasPrefix(pattern, method) {
			r.w.Header().Set("Allow", method)
			return refusal(http.StatusMethodNotAllowed, "method_not_allowed", "This route takes %s.", method)
		}
	}
	return refusal(http.StatusNotFound, "not_found", "The console API has no such route.")
}

// bodyLimit has room for an edit and its original in base64, at the gate with the largest bodies.
func (a *API) bodyLimit() (limit int64) {
	for _, g := range a.Config().Gates {
		limit = max(limit, g.Options.MaxBody)
	}
	return 3*limit + 1<<20
}

func reply[Out any](get func(*request) (Out, error)) handler {
	return func(r *request) error {
		out, err := get(r)
		if err == nil {
			api.JSON(http.StatusOK, "application/json", out).Write(r.w)
		}
		return err
	}
}

func post[In, Out any](do func(identity.Principal, In) (Out, error)) handler {
	return reply(func(r *request) (out Out, _ error) {
		var in In
		if err := r.decode(&in); err != nil {
			return out, err
		}
		return do(r.who, in)
	})
}

func onCall[In any](do func(identity.Principal, string, In) (api.Call, error)) handler {
	return func(r *request) error {
		return post(func(who identity.Principal, in In) (api.Call, error) { return do(who, r.PathValue("ref"), in) })(r)
	}
}

// decode is strict: a misspelt member, if ignored, would approve something else.
func (r *request) decode(into any) error {
	payload, err := io.ReadAll(http.MaxBytesReader(r.w, r.Body, r.limit))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refusal(http.StatusRequestEntityTooLarge, string(call.TooLarge), "The request is over %d bytes.", r.limit)
	}
	payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\ufeff")))
	if err == nil && len(payload) == 0 {
		return nil
	}
	if err == nil {
		err = body.CheckJSON(payload, body.DefaultDepth)
	}
	if err == nil {
		err = body.CheckCase(gjson.ParseBytes(payload))
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(payload))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return badRequest("The request's JSON is refused: %.300s.", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

const maxPage = 1000

// States is every state of a call, in the order of its life.
var States = []approval.State{
	approval.Pending, approval.Approved, approval.Running, approval.Responded,
	approval.Unknown, approval.Rejected, approval.Expired, approval.Revoked,
}

func (a *API) calls(r *request) (none api.CallList, err error) {
	q := r.URL.Query()
	f := store.Filter{
		State: approval.State(q.Get("state")), Agent: q.Get("agent"), Gate: q.Get("gate"), Tool: q.Get("tool"),
		Approver: q.Get("approver"), Cursor: q.Get("cursor"),
	}
	if f.State != "" && !slices.Contains(States, f.State) {
		return none, badRequest("state must be one of %s.", strings.Trim(fmt.Sprint(States), "[]"))
	}
	if limit := q.Get("limit"); limit != "" {
		f.Limit, err = strconv.Atoi(limit)
		if err != nil || f.Limit < 1 || f.Limit > maxPage {
			return none, badRequest("limit must be a number from 1 to %d.", maxPage)
		}
	}
	var badSince, badUntil error
	f.Since, badSince = r.optionalTime("since")
	f.Until, badUntil = r.optionalTime("until")
	if err := cmp.Or(badSince, badUntil); err != nil {
		return none, err
	}
	return a.Calls(r.Context(), f)
}

// optionalTime returns the zero time if the query does not give one.
func (r *request) optionalTime(name string) (time.Time, error) {
	if text := r.URL.Query().Get(name); text != "" {
		return parseTime(name, text)
	}
	return time.Time{}, nil
}

func parseTime(name, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, badRequest("%s must be a time such as 2026-01-02T15:04:05Z.", name)
	}
	return t, nil
}
