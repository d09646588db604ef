package sdks_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// listOf serves a list in pages of one, as Stripe and OpenAI do. The cursor is a query parameter.
func listOf(kind, cursor string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := map[string]string{"": "a", "a": "b", "b": "c"}[r.FormValue(cursor)]
		writeJSON(w, 200, object{"object": "list", "url": r.URL.Path, "has_more": id != "c", "data": []object{{"id": id, "object": kind}}})
	}
}

// stripeAPI refuses the first refunds, that many of them. It asks for a retry as Stripe does when a lock times out.
func stripeAPI(refusals int64) http.HandlerFunc {
	var tries atomic.Int64
	mux := http.NewServeMux()
	mux.Handle("GET /v1/charges", listOf("charge", "starting_after"))
	mux.HandleFunc("POST /v1/refunds", func(w http.ResponseWriter, r *http.Request) {
		if tries.Add(1) <= refusals {
			w.Header().Set("Stripe-Should-Retry", "true")
			writeJSON(w, 429, object{"error": object{"type": "invalid_request_error", "code": "lock_timeout", "message": "Slow down, " + toolKey}})
			return
		}
		writeJSON(w, 200, object{"id": "re_1", "object": "refund", "charge": r.FormValue("charge")})
	})
	mux.HandleFunc("POST /v1/files", func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, 200, object{"id": "file_1", "object": "file", "purpose": r.FormValue("purpose")})
	})
	return bearer(mux)
}

func TestStripe(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0))
	stripe := w.python(t, testkit.Token("bot"))
	stripe(`[c.id for c in client.v1.charges.list().auto_paging_iter()]`).is(t, `["a", "b", "c"]`)
	w.wantAnswers(t, "forwarded", 3)
	w.shows(t, w.lifeOfAWrite(t, stripe.doing(w.example(t)+".id"), nil))
}

func TestStripeAccountIsPartOfWhatIsApproved(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0))
	stripe := w.python(t, testkit.Token("bot"))
	refund := func(account string) outcome {
		return stripe(`client.v1.refunds.create({"charge": "ch_1"}, {"stripe_account": "` + account + `"}).id`)
	}
	w.Approve(t, "dana", w.pending(t, refund("acct_1")))
	w.pending(t, refund("acct_2"))
	w.wantWrites(t, 0)

	refund("acct_1").is(t, `"re_1"`)
	got := w.wantWrites(t, 1).Header
	if got.Get("Stripe-Account") != "acct_1" || got.Get("Stripe-Version") == "" {
		t.Errorf("the tool got the headers %v", got)
	}

	w.python(t, testkit.Token("stranger"))(`client.v1.charges.list()`).fails(t, "AuthenticationError: Countersign (unauthenticated)")
	w.tool.Want(t, "/v1/charges")
}

func TestStripesRateLimitLeavesTheApproval(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(4))
	stripe := w.python(t, testkit.Token("bot"))
	key := firstKey(t, stripe)
	refund := stripe.doing(`stripe.Refund.create(amount=5000).id`)
	ref := w.pending(t, refund())
	w.Approve(t, "dana", ref)

	// The SDK tries three times, and then shows Stripe's own words without the key.
	refund().fails(t, "RateLimitError: Slow down, [redacted]")
	w.wantWrites(t, 3)
	w.AwaitState(t, ref, "approved")
	refund().is(t, `"re_1"`)
	w.wantAnswers(t, "declined", 4)
	for _, r := range w.tool.Want(t, "/v1/refunds", slices.Repeat([]string{"amount=5000"}, 5)...) {
		key(r)
	}
	w.AwaitState(t, ref, "responded")
	w.Check(t)
}

// firstKey watches the keys that the SDK draws. Its result checks that a request
// has the first of them, and that there were others.
func firstKey(t *testing.T, stripe client) func(testkit.Received) {
	t.Helper()
	stripe(`(keys := [], session := __import__("requests").Session(), ` +
		`session.hooks["response"].append(lambda r, **_: keys.append(r.request.headers["Idempotency-Key"])), ` +
		`setattr(stripe, "default_http_client", stripe.RequestsClient(session=session)))`).succeeds(t)
	return func(r testkit.Received) {
		t.Helper()
		stripe(`keys[0]`).is(t, strconv.Quote(r.Header.Get("Idempotency-Key")))
		stripe(`keys[0] != keys[-1]`).is(t, "true")
	}
}

func TestStripeRefundsUpTo20GoThrough(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0), "tool read", "tool refund POST /v1/refunds {\n"+
		"ask `\"Stripe-Account\" in header`\nallow `has(form.amount) && int(form.amount) <= 2000`\n}\n"+
		"tool charge GET,POST /v1/charges/{id} {\ndeny `method == \"POST\" && path.id == \"ch_house\"`\n}\ntool read")
	stripe := w.python(t, testkit.Token("bot"))
	refund := func(arguments string) outcome { return stripe(`client.v1.refunds.create(` + arguments + `).id`) }
	refund(`{"charge": "ch_1", "amount": 2001}`).fails(t, "Countersign (pending)")
	refund(`{"charge": "ch_1"}`).fails(t, "Countersign (pending)") // all of the charge
	refund(`{"charge": "ch_1", "amount": 5}, {"stripe_account": "acct_2"}`).fails(t, "Countersign (pending)")
	refund(`{"charge": "ch_1", "amount": [5, 9000]}`).fails(t, "Countersign (bad_request)")
	stripe(`client.v1.charges.update("ch_house", {"description": "x"})`).fails(t, "Countersign (denied)")
	w.wantWrites(t, 0)

	refund(`{"charge": "ch_1", "amount": 2000, "expand": ["charge", "review"], "metadata": {"why": "late; é"}}`).is(t, `"re_1"`)
	if got := w.wantWrites(t, 1).Body; !strings.Contains(got, "amount=2000") {
		t.Errorf("the tool got %s", got)
	}
	w.Check(t)
}
