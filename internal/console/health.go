package console

import (
	"cmp"
	"net/http"

	"github.com/countersign-proxy/countersign/internal/api"
)

// Health answers for as long as the process serves. It needs no sign-in.
func (s *Service) Health(w http.ResponseWriter, _ *http.Request) { writeHealth(w, "") }

// Readiness says whether this node should be sent calls. It needs no sign-in.
func (s *Service) Readiness(w http.ResponseWriter, _ *http.Request) { writeHealth(w, s.Unready()) }

func writeHealth(w http.ResponseWriter, trouble string) {
	status := http.StatusOK
	if trouble != "" {
		status = http.StatusServiceUnavailable
	}
	api.JSON(status, "application/json", map[string]string{"status": cmp.Or(trouble, "ok")}).Write(w)
}
