package identity

import "time"

// SetClock replaces the clock by which JWTs and their keys age.
func (d *Directory) SetClock(now func() time.Time) {
	for _, issuer := range d.issuers {
		issuer.remote.now = now
	}
}
