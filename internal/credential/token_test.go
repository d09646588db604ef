package credential

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/store"
)

// rig is a provider whose tokens last an hour, a store, and a clock that the test moves.
type rig struct {
	*testing.T
	url   string
	dir   string
	store *store.Store
	ahead time.Duration

	mu       sync.Mutex
	shown    []string // the refresh token of each request
	down     bool
	steady   bool // it gives no new refresh token
	onAnswer func()
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir()}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL
	r.open()
	return r
}

func (r *rig) open() {
	s, err := store.Open(store.Options{Dir: r.dir})
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = s.Close() })
	r.store = s
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shown = append(r.shown, req.FormValue("refresh_token"))
	if r.down {
		http.Error(w, "down", http.StatusServiceUnavailable)
		return
	}
	answer := map[string]any{"access_token": fmt.Sprint("access-", len(r.shown)), "expires_in": 3600}
	if !r.steady {
		answer["refresh_token"] = fmt.Sprint("refresh-", len(r.shown))
	}
	if r.onAnswer != nil {
		r.onAnswer()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

func (r *rig) keeper(refreshToken string) *keeper {
	c := OAuth2{TokenURL: r.url, ClientID: "gate", ClientSecret: "client-secret", AuthStyle: "post", RefreshToken: refreshToken}
	source, err := c.Source(func(text string) string { return text })
	if err != nil {
		r.Fatal(err)
	}
	k := source.(*keeper)
	k.now = func() time.Time { return time.Now().Add(r.ahead) }
	return k
}

// want fails unless k gives that access token, or an error if it is empty.
func (r *rig) want(k *keeper, access string) grant {
	r.Helper()
	got, err := k.get(r.Context(), r.store)
	if got.access != access || (err != nil) != (access == "") {
		r.Fatalf("got %q and %v, want %q", got.access, err, access)
	}
	return got
}

func (r *rig) wantShown(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.shown, want) {
		r.Fatalf("the provider was shown %q, want %q", r.shown, want)
	}
}

func TestTokenIsRenewedInItsLastMinute(t *testing.T) {
	r := newRig(t)
	k := r.keeper("")
	r.want(k, "access-1")
	r.ahead = 58 * time.Minute
	r.want(k, "access-1")
	r.ahead = 59 * time.Minute
	r.want(k, "access-2")
}

func TestTokenServesUntilItExpiresIfTheProviderIsDown(t *testing.T) {
	r := newRig(t)
	k := r.keeper("")
	r.want(k, "access-1")
	r.set(func() { r.down = true })
	r.ahead = 59 * time.Minute
	r.want(k, "access-1")
	r.ahead = time.Hour
	r.want(k, "")
}

func TestFailedFetchStandsForAWhile(t *testing.T) {
	r := newRig(t)
	k, now := r.keeper(""), time.Now()
	k.now = func() time.Time { return now }
	r.set(func() { r.down = true })
	r.want(k, "")
	r.set(func() { r.down = false })
	r.want(k, "")
	now = now.Add(retryAfter)
	r.want(k, "access-2")
}

func TestLateRefusalLeavesTheNewToken(t *testing.T) {
	r := newRig(t)
	k := r.keeper("")
	r.want(k, "access-1")
	k.drop("access-1")
	r.want(k, "access-2")
	k.drop("access-1")
	r.want(k, "access-2")
}

func TestRefreshTokenThatIsNotReplacedIsUsedAgain(t *testing.T) {
	r := newRig(t)
	k := r.keeper("first")
	k.drop(r.want(k, "access-1").access)
	r.set(func() { r.steady = true })
	k.drop(r.want(k, "access-2").access)
	got := r.want(k, "access-3").secrets
	r.wantShown("first", "refresh-1", "refresh-1")
	if want := []string{"access-1", "access-2", "access-3", "refresh-1", "client-secret"}; !slices.Equal(got, want) {
		t.Errorf("the secrets are %q, want %q", got, want)
	}
}

func TestAnotherConfiguredRefreshTokenStartsAgain(t *testing.T) {
	r := newRig(t)
	r.want(r.keeper("first"), "access-1")
	r.want(r.keeper("first"), "access-1")
	r.want(r.keeper("second"), "access-2")
	r.wantShown("first", "second")
}

func TestLeaseOfADeadNodeRunsOut(t *testing.T) {
	r := newRig(t)
	dead, k := r.keeper("first"), r.keeper("first")
	if _, err := dead.chain.lease(r.store, "", dead.now); err != nil {
		t.Fatal(err)
	}
	patience := k.provider.timeout
	k.provider.timeout = time.Millisecond
	if _, err := k.get(t.Context(), r.store); !errors.Is(err, errLeased) {
		t.Fatalf("under another's lease, the error is %v", err)
	}
	r.wantShown()
	k.provider.timeout, r.ahead = patience, patience+leaseMargin
	r.want(k, "access-1")
}

func TestFailedRefreshEndsTheLease(t *testing.T) {
	r := newRig(t)
	r.set(func() { r.down = true })
	r.want(r.keeper("first"), "")
	r.set(func() { r.down = false })
	r.want(r.keeper("first"), "access-2")
}

func TestNewRefreshTokenOutlastsAnOutageOfTheStore(t *testing.T) {
	r := newRig(t)
	k, s := r.keeper("first"), r.store
	r.set(func() { r.onAnswer = func() { _ = s.Close() } })
	r.want(k, "")
	r.open()
	r.ahead = retryAfter
	k.drop(r.want(k, "access-1").access)
	r.want(k, "access-2")
	r.wantShown("first", "refresh-1")
}
