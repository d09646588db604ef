package console

import (
	"io"
	"maps"
	"net/http"
)

// Download answers with what write writes, under these headers. It returns an
// error only if nothing has been sent, so that the answer can still say why.
func (s *Service) Download(w http.ResponseWriter, r *http.Request, header http.Header, write func(io.Writer) error) error {
	out := &download{w: w, header: header}
	err := write(out)
	if err == nil && !out.begun {
		_, err = out.Write(nil) // an empty file has its headers too
	}
	if err == nil || !out.begun {
		return err
	}
	if r.Context().Err() == nil {
		s.Log.Error("a download broke off", "route", r.Pattern, "error", err)
	}
	panic(http.ErrAbortHandler) // if the answer ended normally, the client would take it for complete
}

func contentType(value string) http.Header { return http.Header{"Content-Type": {value}} }

// download sets its headers with its first bytes.
type download struct {
	w      http.ResponseWriter
	header http.Header
	begun  bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		h := d.w.Header()
		maps.Copy(h, d.header)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
	}
	return d.w.Write(p)
}
