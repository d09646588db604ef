package web

import (
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/countersign-proxy/countersign/store"
)

// attachment sets its headers at the first write, so an earlier error is still a page.
type attachment struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "application/octet-stream")
		a.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
	}
	return a.w.Write(p)
}

func (h *Handler) download(r *request, name string, write func(io.Writer) error) error {
	file := &attachment{w: r.w, name: name}
	err := write(file)
	if err != nil && file.begun {
		h.service.Log.Warn("a download broke off", "route", r.Pattern, "error", err)
		panic(http.ErrAbortHandler) // so that the browser doesn't take part of it for the whole
	}
	return err
}

func (h *Handler) downloadBody(r *request) error {
	c, err := h.displayed(r)
	if err != nil {
		return err
	}
	return h.download(r, "body-"+c.Ref+".bin", func(w io.Writer) error {
		_, err := w.Write(c.Body)
		return err
	})
}

func (h *Handler) downloadReceipt(r *request) error {
	ref := r.PathValue("ref")
	return h.download(r, "receipt-"+ref+".jsonl", func(w io.Writer) error { return h.service.Receipt(r.who, w, ref) })
}

func (h *Handler) downloadExport(r *request) error {
	since, until, err := timeRange(r)
	if err != nil {
		return err
	}
	return h.download(r, "evidence-"+time.Now().UTC().Format("20060102-150405")+".jsonl", func(w io.Writer) error {
		return h.service.Export(r.Context(), r.who, w, store.Range{Since: since, Until: until})
	})
}

func (h *Handler) downloadKey(r *request) error {
	return h.download(r, "countersign.pub", func(w io.Writer) error {
		key, err := h.service.Store.PublicKey()
		if err == nil {
			_, err = io.WriteString(w, key+"\n")
		}
		return err
	})
}
