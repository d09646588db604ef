package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/api"
)

func TestDescribeEndsWithWhyACallCannotRun(t *testing.T) {
	call := api.Call{State: "pending", Body: []byte("a\u200b")}
	if got := describe(call, time.Now()); strings.Contains(got, "Can't run") {
		t.Errorf("a call that can run:\n%s", got)
	}
	call.CannotRun = "Over the\nlimit"
	if got := describe(call, time.Now()); !strings.HasSuffix(got, "\nCan't run  Over the‹U+000A›limit\n") {
		t.Errorf("a call that can't run:\n%s", got)
	}
}
