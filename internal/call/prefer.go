package call

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-proxy/countersign/approval"
)

// HoldFor returns how long the request may be kept open while its call is
// pending: what its RFC 7240 wait preference or else the gate says, up to max_hold.
//
// A request that takes a task is not held. The call runs on approval, so an agent
// that gave up waiting would be left with no task to cancel.
func (j *Judged) HoldFor(c *approval.Call) time.Duration {
	if c.Task && j.request.Subject.Task {
		return 0
	}
	o := &j.Gate.Options
	limit := time.Duration(o.MaxHold)
	for preference := range strings.SplitSeq(strings.Join(j.AsArrived().Header["Prefer"], ","), ",") {
		if seconds, ok := waitSeconds(preference); ok {
			return time.Duration(min(seconds, limit.Seconds()) * float64(time.Second))
		}
	}
	return min(time.Duration(*o.Hold), limit)
}

func waitSeconds(preference string) (float64, bool) {
	preference, _, _ = strings.Cut(preference, ";")
	name, value, _ := strings.Cut(preference, "=")
	if !strings.EqualFold(strings.TrimSpace(name), "wait") {
		return 0, false
	}
	seconds, err := strconv.ParseFloat(strings.Trim(value, ` "`), 64)
	return seconds, err == nil && seconds >= 0
}

// withoutWait returns what a Prefer header holds for the tool.
func withoutWait(prefer []string) (rest []string) {
	for _, value := range prefer {
		others := slices.DeleteFunc(strings.Split(value, ","), func(preference string) bool {
			_, ok := waitSeconds(preference)
			return ok
		})
		if len(others) > 0 {
			rest = append(rest, strings.Trim(strings.Join(others, ","), " \t"))
		}
	}
	return rest
}
