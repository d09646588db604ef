package console

import (
	"io"
	"net/http/httptest"
	"testing"
)

func TestAnEmptyDownloadHasItsHeaders(t *testing.T) {
	w := httptest.NewRecorder()
	err := new(Service).Download(w, httptest.NewRequest("GET", "/", nil), contentType("text/csv"), func(io.Writer) error { return nil })
	if got := w.Header().Get("Content-Type"); err != nil || got != "text/csv" {
		t.Errorf("got %q, %v", got, err)
	}
}
