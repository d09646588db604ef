package console

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/store"
)

// After this many failed sign-ins, an address must wait until the last is this old.
const (
	maxFailures   = 10
	failureMemory = 10 * time.Minute
)

// ErrTooManyFailures is the error for an address that is at that limit.
var ErrTooManyFailures = errors.New("too many failed sign-ins")

// Failures names a count of failed sign-ins, which every node shares.
type Failures string

// The counts are separate, so that a script with an old token locks nobody out of the pages.
const (
	PageFailures Failures = "sign-in-failures"
	apiFailures  Failures = "token-failures"
)

// CountFailures adds to a client's count, unless that would pass the limit.
// Then it sets Retry-After, and returns [ErrTooManyFailures].
func (s *Service) CountFailures(w http.ResponseWriter, kind Failures, client string, by int) error {
	add := func(old []byte) ([]byte, error) {
		n, _ := strconv.Atoi(string(old))
		n += by
		if n > maxFailures {
			return nil, ErrTooManyFailures
		} else if n <= 0 {
			return nil, nil
		}
		return []byte(strconv.Itoa(n)), nil
	}
	// Check with a read first, so that a flood of failures causes no writes.
	record := store.Record{Kind: string(kind), Name: approval.Sum([]byte(client)).String()}
	old, _ := s.Store.Get(record) // Swap reports a store that has failed
	_, err := add(old)
	if err == nil {
		err = s.Store.Swap(record, failureMemory, add)
	}
	if errors.Is(err, ErrTooManyFailures) {
		w.Header().Set("Retry-After", strconv.Itoa(int(failureMemory.Seconds())))
	}
	return err
}

// ClientAddress is a visitor's address as Caddy's trusted_proxies makes it out.
// For IPv6 it is the /64, since one host commonly has all of that.
func ClientAddress(r *http.Request, resolve func(r *http.Request, placeholder string) string) string {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	address := cmp.Or(resolve(r, "{http.vars.client_ip}"), peer)
	if ip, err := netip.ParseAddr(address); err == nil && ip.Unmap().Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return address
}
