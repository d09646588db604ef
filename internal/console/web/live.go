package web

import (
	"strconv"
	"time"
)

// seenHeader marks a request from console.js for a page's live regions. Its
// value is the size of the log when the page was last drawn.
const seenHeader = "Countersign-Seen"

// maxQuiet bounds the wait, since some changes, such as an agent hanging up, add nothing to the log.
const maxQuiet = 4 * time.Second

func (r *request) live() bool { return r.Header.Get(seenHeader) != "" }

// awaitChange holds a live request until the log has grown, and notes its size.
// It comes before a page reads anything, so no change can fall between two requests.
func (h *Handler) awaitChange(r *request) (err error) {
	watch := h.service.Store.Watch()
	defer watch.Stop()
	quiet := time.After(maxQuiet)
	for {
		r.seen, err = h.service.Store.LogSize()
		if err != nil || strconv.FormatInt(r.seen, 10) != r.Header.Get(seenHeader) {
			return err
		}
		select {
		case <-watch.C:
		case <-quiet:
			return nil
		case <-h.service.Stopping():
			return nil
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}
