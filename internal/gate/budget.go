package gate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
)

// Limits bound what all gates of one node hold at once. An agent may have no
// more of each than is still free, so one alone gets half.
type Limits struct {
	// The bytes of all requests in flight: each one's body, and 8 KiB more.
	// Default: 256 MiB, or four times the largest max_body if that is more.
	MaxInFlight int64 `json:"max_in_flight,omitempty"`

	// How many requests are held for a decision. Default: 20000.
	MaxHeld int `json:"max_held,omitempty"`
}

// requestCost is charged beside a body, which bounds the number of requests too.
const requestCost = 8 << 10

// Fit fills in the defaults, and makes sure that each gate's largest body can get through.
func (l *Limits) Fit(gates map[string]*Gate) error {
	if l.MaxInFlight < 0 || l.MaxHeld < 0 {
		return errors.New("max_in_flight and max_held can't be negative")
	}
	usual := int64(256 << 20)
	for name, g := range gates {
		if least := 2 * (g.Options.MaxBody + requestCost); l.MaxInFlight != 0 && l.MaxInFlight < least {
			return fmt.Errorf("an agent gets half of max_in_flight, which is too little for the max_body of gate %s: raise it to %d bytes, or lower max_body", name, least)
		}
		usual = max(usual, 4*g.Options.MaxBody)
	}
	l.MaxInFlight, l.MaxHeld = cmp.Or(l.MaxInFlight, usual), cmp.Or(l.MaxHeld, 20_000)
	return nil
}

// A budget shares a quantity among agents. Since none may have more than is
// free, n greedy agents get 1/(n+1) each, and as much is left for the others.
type budget struct {
	used     atomic.Int64
	accounts sync.Map // agent → *account
	opened   atomic.Int64
}

type account struct {
	agent string
	used  atomic.Int64
}

const (
	keptAccounts = 1024              // past this many, an account is closed when it empties
	closed       = math.MinInt64 / 2 // keeps an account negative whatever is added
)

// A share is what one request has of a budget. The zero value has nothing.
type share struct {
	account *account
	size    int64
}

// take adds n to a share, unless that would be more than the agent's part of limit.
func (b *budget) take(s *share, agent string, n, limit int64) bool {
	a, mine := b.charge(s.account, agent, n)
	if free := limit - b.used.Add(n); mine > free {
		b.release(&share{a, n})
		return false
	}
	s.account, s.size = a, s.size+n
	return true
}

// charge adds n to an account, which it finds if it is not given one.
func (b *budget) charge(a *account, agent string, n int64) (_ *account, balance int64) {
	for ; ; a = nil {
		if a == nil {
			a = b.accountOf(agent)
		}
		balance = a.used.Add(n)
		if balance >= 0 {
			return a, balance
		}
		b.accounts.CompareAndDelete(a.agent, a)
	}
}

func (b *budget) accountOf(agent string) *account {
	a, found := b.accounts.Load(agent)
	if !found {
		a, found = b.accounts.LoadOrStore(agent, &account{agent: agent})
		if !found {
			b.opened.Add(1)
		}
	}
	return a.(*account)
}

func (b *budget) release(s *share) {
	a := s.account
	if a == nil {
		return
	}
	b.used.Add(-s.size)
	// A provider or an issuer can name any number of agents.
	if a.used.Add(-s.size) == 0 && b.opened.Load() > keptAccounts && a.used.CompareAndSwap(0, closed) {
		b.accounts.CompareAndDelete(a.agent, a)
		b.opened.Add(-1)
	}
	*s = share{}
}
